import random
import re
import subprocess

import pytest
from support import shared, tool
from support.samples.small import scaling_text

import lanewise as lw
from lanewise.codegen.job import Job
from lanewise.codegen.linker import UndefinedSymbols, link
from lanewise.machine_code import elf

KERNELS = {"saxpy": "gfx90a", "softmax": "gfx950", "gemm_mfma": "gfx942", "quantize_fp8": "gfx942"}
KERNELS["gemm_wmma"] = "gfx1100"


def make_object(text, chip="gfx942"):
    return Job(text, chip, opt_level=0).run("object").output


def random_module(rng):
    """Kernels that reach globals and functions of every linkage, directly and through pointers in data."""
    lines, uses = [], []
    for number in range(rng.randrange(12)):
        name = f"@{'g' * rng.randrange(1, 20)}{number}"
        linkage = rng.choice(["", "internal", "protected", "hidden", "weak", "private"])
        pointer = f"ptr addrspace(1) {rng.choice(uses)}" if uses else "i64 3"
        content = rng.choice([f"i32 {number + 1}", "[33 x i8] zeroinitializer", pointer])
        kind, align = rng.choice(["global", "constant"]), rng.choice([1, 8, 64, 8192])
        lines.append(f"{name} = {linkage} addrspace(1) {kind} {content}, align {align}")
        uses.append(name)
    body = [f"store volatile ptr addrspace(1) {name}, ptr %out" for name in uses]
    for number in range(rng.randrange(3)):
        linkage = rng.choice(["", "internal", "hidden"])
        lines.append(
            f"define {linkage} void @f{number}(ptr %out) noinline {{ store i8 1, ptr %out\nret void }}"
        )
        body.append(f"call void @f{number}(ptr %out)")
    for number in range(rng.randrange(4)):
        chosen = "\n".join(rng.sample(body, rng.randint(0, len(body))))
        lines.append(f"define amdgpu_kernel void @k{number}(ptr %out) {{\n{chosen}\nret void }}")
    return "\n".join(lines)


def loader_view(hsaco):
    """The header but for where the section table is, the program headers, and every loaded byte."""
    file = elf.ElfFile(hsaco)
    header = file.header._replace(sections_offset=0, section_count=0, names_section=0)
    table = hsaco[header.segments_offset :][: header.segment_count * header.segment_size]
    loaded = {one.name: (one.address, one.size, one.data) for one in file.sections if one.flags & elf.ALLOC}
    return header, list(elf.PROGRAM_HEADER.iter_unpack(table)), loaded


def assert_same_as_lld(object_file, folder, hsaco=None):
    (folder / "k.o").write_bytes(object_file)
    subprocess.run([tool("ld.lld-22"), "-shared", "k.o", "-o", "theirs"], cwd=folder, check=True)
    assert loader_view(hsaco or link(object_file)) == loader_view((folder / "theirs").read_bytes())


def assert_tools_read_it(hsaco, folder):
    (folder / "ours").write_bytes(hsaco)
    for command in ([tool("llvm-readelf-22"), "--all"], [tool("llvm-objdump-22"), "-dxRT"]):
        done = subprocess.run([*command, "ours"], cwd=folder, capture_output=True, text=True)
        assert (done.returncode, done.stderr) == (0, "")


@pytest.mark.parametrize("seed", range(16))
def test_random_objects_link_as_lld_links_them(seed, tmp_path):
    rng = random.Random(seed)
    object_file = make_object(random_module(rng), rng.choice(["gfx908", "gfx942", "gfx1100", "gfx1250"]))
    assert_same_as_lld(object_file, tmp_path)
    assert_tools_read_it(link(object_file), tmp_path)


@pytest.mark.parametrize(("name", "chip"), KERNELS.items())
def test_compiled_kernels_are_what_lld_makes_of_their_assembly(name, chip, tmp_path):
    binary = lw.compile(shared(f"kernels/{name}.mlir"), chip=chip, cache=False)
    assemble = [tool("llvm-mc-22"), "-triple=amdgcn-amd-amdhsa", f"-mcpu={chip}", "-filetype=obj"]
    assembled = subprocess.run(assemble, input=binary.asm.encode(), capture_output=True, check=True).stdout
    assert_same_as_lld(assembled, tmp_path, binary.hsaco)
    assert_tools_read_it(binary.hsaco, tmp_path)


def test_line_tables_survive_the_link(tmp_path):
    (tmp_path / "ours").write_bytes(
        lw.compile(lw.parse(scaling_text(3), "k.mlir"), chip="gfx942", line_tables=True, cache=False).hsaco
    )
    done = subprocess.run([tool("llvm-objdump-22"), "-dl", tmp_path / "ours"], capture_output=True, text=True)
    assert re.search(r"k.mlir:7\n(\s*s_waitcnt.*\n)?\s*v_mul_f32", done.stdout)


def test_the_descriptor_points_at_the_kernels_code():
    file = elf.ElfFile(link(make_object("define amdgpu_kernel void @k() { ret void }")))
    symbols = {symbol.name: symbol for symbol in file.symbols()}
    descriptor, home = symbols[b"k.kd"], file.sections[symbols[b"k.kd"].section]
    entry_offset = int.from_bytes(
        home.data[descriptor.value - home.address + 16 :][:8], "little", signed=True
    )
    assert descriptor.value + entry_offset == symbols[b"k"].value
    assert symbols[b"k"].value % 256 == 0 == descriptor.value % 64


def test_an_undefined_symbol_is_refused():
    kernel = "define amdgpu_kernel void @k() { call void @f()\nret void }\n"
    assert link(make_object(kernel + "define void @f() { ret void }"))
    with pytest.raises(UndefinedSymbols, match="^f$"):
        link(make_object(kernel + "declare void @f()"))
