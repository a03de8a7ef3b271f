# Owner(s): ["module: dynamo"]

import torch
from torch._dynamo.exc import Unsupported
from torch._dynamo.test_case import run_tests, TestCase
from torch.utils._python_dispatch import is_traceable_wrapper_subclass


class TestSubclassWithAnyAttribute(TestCase):
    def make(self, cls):
        # Older releases trace a subclass only if it is listed.
        listed = getattr(torch._dynamo.config, "traceable_tensor_subclasses", set())
        listed.add(cls)
        self.addCleanup(listed.discard, cls)
        return torch.arange(3.0).as_subclass(cls)

    def answering(self, default):
        class Tagged(torch.Tensor):
            def __getattr__(self, name):
                return 3 if name == "gain" else default

        return self.make(Tagged)

    def test_is_not_a_wrapper_subclass(self):
        self.assertFalse(is_traceable_wrapper_subclass(self.answering(None)))

    def test_compiled_function_agrees_with_eager(self):
        def fn(x, y):
            return (x * x.gain + y.sin()).cos()

        for default in (None, 1.5):
            torch._dynamo.reset()
            args = self.answering(default), torch.ones(3)
            actual, expected = torch.compile(fn, backend="aot_eager")(*args), fn(*args)
            self.assertIs(type(actual), type(expected))
            self.assertEqual(actual.tolist(), expected.tolist())

    def test_graph_break_names_the_cause(self):
        compiled = torch.compile(lambda x: x * 2, backend="eager", fullgraph=True)
        with self.assertRaisesRegex(Unsupported, "Tagged.__getattr__"):
            compiled(self.answering(None))

    def test_subclass_that_raises_for_private_names_is_traced(self):
        class Public(torch.Tensor):
            def __getattr__(self, name):
                if name.startswith("_"):
                    raise AttributeError(name)

        compiled = torch.compile(lambda x: x * 2, backend="eager", fullgraph=True)
        self.assertEqual(compiled(self.make(Public)).tolist(), [0, 2, 4])


if __name__ == "__main__":
    run_tests()
