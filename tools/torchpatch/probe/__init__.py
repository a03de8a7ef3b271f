"""Shows which of the faults an environment has. guest/ runs in that environment's interpreter."""
