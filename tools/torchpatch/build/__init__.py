"""The toolchain, and compiling."""
