; For gfx1100. A loop with two entries, a switch, a call, private memory, constant tables and an atomic.
%pair = type { i8, i32 }

@steps = internal addrspace(4) constant [2 x [2 x i32]] [[2 x i32] [i32 3, i32 5], [2 x i32] zeroinitializer]
@"odd pair" = private unnamed_addr addrspace(4) constant %pair { i8 1, i32 1000 }, align 4

define internal fastcc i32 @step(i32 %n) noinline {
  %low = and i32 %n, 3
  %at = getelementptr inbounds i32, ptr addrspace(4) @steps, i32 %low
  %step = load i32, ptr addrspace(4) %at
  ret i32 %step
}

define protected amdgpu_kernel void @tangle(ptr addrspace(1) noalias align 4 %out, ptr addrspace(1) %total, i32 %limit) !reqd_work_group_size !0 {
entry:
  %slot = alloca %pair, align 4, addrspace(5)
  %lane = call i32 @llvm.amdgcn.workitem.id.x()
  %odd = trunc i32 %lane to i1
  br i1 %odd, label %double, label %"count up"

done:                                             ; Before the blocks that lead here.
  %result = phi i32 [ %more, %"count up" ], [ %twice, %double ], [ %twice, %double ], [ 0, %never ]
  %field = getelementptr %pair, ptr addrspace(5) %slot, i32 0, i32 1
  store i32 %result, ptr addrspace(5) %field
  %kept = load volatile i32, ptr addrspace(5) %field
  %bias = load i32, ptr addrspace(4) getelementptr inbounds (%pair, ptr addrspace(4) @"odd pair", i32 0, i32 1)
  %sum = add i32 %kept, %bias
  %place = getelementptr i32, ptr addrspace(1) %out, i32 %lane
  store i32 %sum, ptr addrspace(1) %place
  atomicrmw add ptr addrspace(1) %total, i32 %kept syncscope("agent") monotonic, align 4, !amdgpu.no.remote.memory !{}
  ret void

"count up":
  %x = phi i32 [ %lane, %entry ], [ %twice, %double ]
  %step = call fastcc i32 @step(i32 %x)
  %plus = add i32 %x, %step
  %more = add i32 %plus, 1
  %again = icmp samesign ult i32 %more, %limit
  br i1 %again, label %double, label %done, !llvm.loop !1

double:
  %y = phi i32 [ %lane, %entry ], [ %more, %"count up" ]
  %twice = shl i32 %y, 1
  %digit = urem i32 %twice, 10
  switch i32 %digit, label %"count up" [
    i32 0, label %done
    i32 4, label %done
  ]

never:
  %self = add i32 %self, 1
  br label %done
}

!0 = !{i32 64, i32 1, i32 1}
!1 = distinct !{!1, !2}
!2 = !{!"llvm.loop.unroll.disable"}
