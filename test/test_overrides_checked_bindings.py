# Owner(s): ["module: __torch_function__"]

import torch
from torch.testing._internal.common_utils import run_tests, TestCase


class Overrider:
    @classmethod
    def __torch_function__(cls, func, types, args=(), kwargs=None):
        raise AssertionError("no such binding dispatches")


class Count(Overrider, int):
    pass


def from_buffer(**options):
    return torch.frombuffer(bytearray(4), **{"dtype": torch.uint8, **options})


class TestCheckedBindings(TestCase):
    def test_overrider_is_refused(self):
        for call in [
            lambda **options: torch.ones(1).new_tensor([1], **options),
            lambda **options: torch.range(0, 1, **options),
            from_buffer,
        ]:
            for name in ("dtype", "requires_grad"):
                with self.assertRaises(TypeError):
                    call(**{name: Overrider()})

    def test_value_is_accepted(self):
        self.assertEqual(len(from_buffer(count=Count(2))), 2)

    def test_self_still_dispatches(self):
        class Echo(torch.Tensor):
            @classmethod
            def __torch_function__(cls, func, types, args=(), kwargs=None):
                return func

        tensor = torch.ones(1).as_subclass(Echo)
        self.assertIs(tensor.new_tensor([1], dtype=Overrider()), torch.Tensor.new_tensor)

    def test_compilers_still_know_them(self):
        def f(x):
            return x.new_tensor([1, 2], dtype=torch.int8) + torch.range(0, 1)

        def g(x):
            return torch.Tensor.new_tensor(x, [1, 2], dtype=torch.int8)

        def h():
            return torch.range(0, 1)

        x = torch.ones(1)
        for fn in (f, g):
            self.assertEqual(torch.compile(fn, backend="eager", fullgraph=True)(x), fn(x))
        self.assertEqual(torch.jit._script.script(h)(), h())


if __name__ == "__main__":
    run_tests()
