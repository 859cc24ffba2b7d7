"""Lists the public surface, as lines that a later release may only add to."""

import importlib
import inspect
import re
import subprocess
from pathlib import Path

import warpfold
from warpfold._capi import PACKAGE, locate

ROOT = Path(__file__).parents[2]
# The library lends these one at a time, so they may gain fields at their end.
GROWING_STRUCTS = "WfSymbolInfo", "WfTensorInfo"


def _split(text, separator):
    return [" ".join(part.split()) for part in text.split(separator) if part.strip()]


def _list_c():
    for header in sorted((ROOT / "include/warpfold-c").iterdir()):
        text = re.sub(r"//.*", "", header.read_text())
        yield from re.findall(r"^#define WF_(?!API).*", text, re.MULTILINE)
        for function in re.findall(r"^WF_API ([^;]*);", text, re.MULTILINE):
            # The names of parameters are free.
            yield re.sub(r"(?<!\()\b\w+(?=[,)])", "_", " ".join(function.split()))
        for name, body in re.findall(r"enum (\w+) {(.*?)}", text, re.DOTALL):
            yield from (f"enum {name}: {case}" for case in _split(body, ","))
        for name, body in re.findall(r"struct (\w+) {(.*?)}", text, re.DOTALL):
            fields = _split(body, ";") + ([] if name in GROWING_STRUCTS else ["end"])
            yield from (f"struct {name} {i}: {field}" for i, field in enumerate(fields))


def _list_exports():
    for library in map(locate, ("compiler", "runtime")):
        symbols = subprocess.check_output(["nm", "-D", library], text=True)
        for symbol in re.findall(r" T (wf\S+)", symbols):
            yield f"{library.name} exports {symbol}"


def _list_parameters(name, function):
    for i, parameter in enumerate(inspect.signature(function).parameters.values()):
        place = "keyword" if parameter.kind == parameter.KEYWORD_ONLY else i
        yield f"{name} {place}: {parameter.replace(annotation=parameter.empty)}"


def _list_python():
    names = "warpfold", "warpfold.onnx_backend", "warpfold.onnx_provider"
    for module in map(importlib.import_module, names):
        for name in module.__all__:
            member, name = getattr(module, name), f"{module.__name__}.{name}"
            yield name
            if inspect.isfunction(member):
                yield from _list_parameters(name, member)
    for name, member in vars(warpfold.Module).items():
        if name in ("__call__", "__init__") or not name.startswith("_"):
            yield f"warpfold.Module.{name}"
            if inspect.isfunction(member):
                yield from _list_parameters(f"warpfold.Module.{name}", member)


def _list_flags():
    for tool, pattern in [
        ("warpfold-compile", r"^  (--?[\w-]+)"),
        ("warpfold-run", r"^  (--?[\w-]+)"),
        ("warpfold-opt", r"^ +(--wf-[\w-]+)"),
    ]:
        text = subprocess.check_output([PACKAGE / "bin" / tool, "--help"], text=True)
        flags = re.findall(pattern, text, re.MULTILINE)
        yield from (f"{tool} {flag}" for flag in flags if flag != "--help-list")


def list_surface():
    return [*_list_c(), *_list_exports(), *_list_python(), *_list_flags()]


def list_dialect_words():
    """Returns the public ops, and their attributes, parameters and keywords."""
    words = {"wf.name", "wf.alignment", "wf.strides"}
    for section in (ROOT / "docs/dialect.md").read_text().split("\n### ")[1:]:
        if "_Internal:" not in section and not section.startswith("BandKind"):
            words.update(re.findall(r"\A`(wf\.\w+)`", section))
            words.update(re.findall(r"<tr><td><code>(\w+)", section))
            rows = section.partition("#### Parameters:")[2]
            words.update(re.findall(r"^\| ([a-z]\w*) \|", rows, re.MULTILINE))
            rows = section.partition("#### Cases:")[2]
            words.update(re.findall(r"\| ([a-z]\w*) \|$", rows, re.MULTILINE))
    # These are written without their names.
    unnamed = "distribution interpolation kind name padding permutation sampling window"
    return words - set(unnamed.split())
