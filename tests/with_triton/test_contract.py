"""What `lanewise.triton.internals` assumes of Triton. CI runs this folder with each supported release."""

import ast
import inspect
import re
import tomllib

import pytest
from packaging.requirements import Requirement
from support import ROOT, optional

import lanewise as lw

triton = optional("triton")

from triton.backends.amd.driver import HIPLauncher  # noqa: E402
from triton.compiler import CompiledKernel, compiler  # noqa: E402
from triton.runtime import Autotuner, JITFunction, cache, driver  # noqa: E402

from lanewise.triton import versions  # noqa: E402
from lanewise.triton.driver import as_tritons_driver  # noqa: E402


@pytest.mark.parametrize(
    ("user", "uses"),
    [
        (compiler.compile, ["get_cache_key(src, backend, options, ", "backend.add_stages(stages, options, "]),
        (cache.get_cache_key, ["triton_key()", "backend.hash()"]),
        (CompiledKernel._init_handles, ["max_shared_mem(device)", "launcher_cls(self.src, self.metadata)"]),
        (
            CompiledKernel._init_handles,
            ["self.module, self.function, self.n_regs, self.n_spills, self.n_max_"],
        ),
        (CompiledKernel.run.fget, ["self._run is None", "self._init_handles()"]),
        (JITFunction.__init__, ["self.device_caches = defaultdict(self.create_binder)"]),
        (JITFunction.run, ["self.device_caches[device]", "self._do_compile(", "*bound_args.values())"]),
        (JITFunction.run, ["stream, kernel.function, kernel.packed_metadata, launch_metadata,"]),
        (Autotuner.__init__, ["self.user_defined_pre_hook", "self.user_defined_post_hook"]),
        (
            Autotuner.run,
            ["key not in self.cache", "self._bench(*args, config=config, ", "check_disk_cache(key"],
        ),
        (
            Autotuner._bench,
            ["self.do_bench(kernel_call, quantiles=", '[float("inf"), float("inf"), float("inf")]'],
        ),
        (HIPLauncher.__call__, ["_allocation._profile_allocator"]),
        (type(driver), ["self._default", "self._active"]),
    ],
    ids=lambda value: getattr(value, "__qualname__", ""),
)
def test_triton_uses_what_we_replace(user, uses):
    assert [use for use in uses if use not in inspect.getsource(user)] == []


def test_tritons_private_names_stand_in_one_module():
    folder = ROOT / "src" / "lanewise" / "triton"
    for path in set(folder.glob("*.py")) - {folder / "internals.py", folder / "plugin.py"}:
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.ImportFrom):
                assert not re.match(r"triton\.(.*\b_|backends\.amd)", node.module), path
            elif isinstance(node, ast.Attribute) and re.match("_(?!replace)[a-z]", node.attr):
                assert ast.unparse(node.value) == "self", (path, node.attr)


def test_leaving_restores_triton():
    def state():
        owners = compiler, cache, driver, CompiledKernel, JITFunction, Autotuner
        return [dict(vars(owner)) for owner in owners], dict(triton.backends.backends)

    before = state()
    with as_tritons_driver:
        assert state() != before
    assert state() == before


@pytest.mark.parametrize("version", ["3.5.1", "3.10.0", "4.0.0", "3.60.0"])
def test_another_release_is_refused(version, monkeypatch):
    monkeypatch.setattr(triton, "__version__", version)
    with pytest.raises(lw.Error, match=f"needs Triton 3.6 to 3.9, but found {version}"):
        versions.require_triton()
    monkeypatch.setattr(triton, "__version__", "3.6.0+rocm7.2.git1234")
    versions.require_triton()


def test_no_extra_conflicts_with_the_triton_of_a_torch():
    extras = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["optional-dependencies"]
    pins = [Requirement(line) for lines in extras.values() for line in lines if line.startswith("triton")]
    assert pins and all(
        f"{release}.0" in pin.specifier for pin in pins for release in ("3.5", *versions.SUPPORTED)
    )
