import os
from pathlib import Path

import pytest
from support.harness import kernel_text
from support.processes import run_script
from support.samples.small import scaling_text

import lanewise as lw
from lanewise import cache
from lanewise.cli.main import main
from lanewise.cli.output import write_output
from lanewise.codegen import device_libraries

COMPILE = ["compile", "in put.mlir", "--chip", "gfx1100"]


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("LANEWISE_CACHE_DIR", str(tmp_path / "cache"))
    Path("in put.mlir").write_text(scaling_text(3))


def test_the_code_object_is_named_after_the_file():
    assert main([*COMPILE, "--wave", "64", "--no-cache"]) == 0
    assert cache.usage() == (0, 0)
    assert Path("in put.hsaco").read_bytes() == lw.compile("in put.mlir", chip="gfx1100", wave=64).hsaco


@pytest.mark.parametrize(
    ("format", "text"), [("asm", "v_mul_f32"), ("llvm", "fmul float"), ("mlir", "llvm.fmul")]
)
def test_text_goes_to_standard_output(format, text, capsys):
    assert main([*COMPILE, "--emit", format]) == 0
    assert text in capsys.readouterr().out


@pytest.mark.parametrize(("format", "file"), [("mlir", "low.mlir"), ("llvm", "low.ll")])
def test_what_is_emitted_compiles_again(format, file):
    assert main([*COMPILE, "--emit", format, "-o", file]) == 0
    assert "0x40400000" in lw.compile(file, chip="gfx1100").asm


def test_a_failure_leaves_the_output_as_it_was(capsys):
    Path("out").write_text("earlier")
    Path("in put.mlir").write_text(kernel_text("", "arith.nonsense"))
    assert main([*COMPILE, "-o", "out"]) == 1
    assert capsys.readouterr().err.startswith("in put.mlir:4:1: error:")
    assert Path("out").read_text() == "earlier"


@pytest.mark.parametrize(
    ("output", "cause"), [("no/folder", "No such"), (".", "directory"), ("in put.mlir", "the input")]
)
def test_an_output_that_cannot_be_written(output, cause, capsys):
    assert main([*COMPILE, "-o", output]) == 1
    assert cause in capsys.readouterr().err
    assert Path("in put.mlir").read_text() == scaling_text(3)


def test_a_full_disk_leaves_the_output_as_it_was():
    Path("out").write_text("earlier")
    script = """
        import resource, signal, lanewise as lw
        from lanewise.cli.output import write_output
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))
        try:
            write_output("out", bytes(5000))
        except lw.Error as error:
            print(error)
    """
    assert run_script(script).startswith("out: error: cannot write")
    assert (Path("out").read_text(), sorted(os.listdir())) == ("earlier", ["in put.mlir", "out"])


def test_links_modes_and_pipes_survive_a_write():
    Path("real").touch(0o640)
    Path("link").symlink_to("real")
    write_output("link", "new")
    assert Path("link").is_symlink()
    assert (Path("real").read_text(), Path("real").stat().st_mode & 0o777) == ("new", 0o640)
    os.mkfifo("pipe")
    with open(os.open("pipe", os.O_RDONLY | os.O_NONBLOCK), "rb") as reader:
        write_output("pipe", b"through")
        assert reader.read() == b"through"


def test_doctor_says_how_to_get_what_is_missing(monkeypatch, capsys):
    monkeypatch.setattr(device_libraries, "folders", lambda: ())
    monkeypatch.setenv("LANEWISE_CACHE_DIR", "in put.mlir/cache")
    assert main(["doctor"]) == 0
    text = " ".join(capsys.readouterr().out.split())
    for part in ("LLVM found 22.", "OCML missing", device_libraries.INSTALL_COMMAND, "HIP", "Cache missing"):
        assert part in text
