"""Prints a graph that has the same weights as an attribute and as a resource."""

import struct

data = struct.pack("<2048i", *range(2048)).hex()
print(f"""
!w = tensor<32x64xi32>
!t = tensor<64x32xi32>
func.func @main() -> (!w, !w, !t, !t, tensor<2048xi32>) {{
  %a = wf.constant dense<"0x{data}"> : !w
  %b = wf.constant dense_resource<copy> : !w
  %c = wf.transpose %a [1, 0] : (!w) -> !t
  %d = wf.transpose %b [1, 0] : (!w) -> !t
  %e = wf.reshape %b : (!w) -> tensor<2048xi32>
  return %a, %b, %c, %d, %e : !w, !w, !t, !t, tensor<2048xi32>
}}
{{-# dialect_resources: {{builtin: {{copy: "0x04000000{data}"}}}} #-}}
""")
