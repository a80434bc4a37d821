; What a panicking thread runs. `bundle/panic_record.py` describes the channel and the record.

@oxide_panic_channel = addrspace(1) externally_initialized global [2 x i64] zeroinitializer, align 8

define void @oxide_panic(i32 %site, i64 %first, i64 %second) cold noinline noreturn nounwind {
start:
  %record = load volatile ptr addrspace(1), ptr addrspace(1) @oxide_panic_channel
  %unarmed = icmp eq ptr addrspace(1) %record, null
  %lock = getelementptr i8, ptr addrspace(1) @oxide_panic_channel, i64 8
  br i1 %unarmed, label %stop, label %claim
claim:
  %before = atomicrmw or ptr addrspace(1) %lock, i32 1 syncscope("device") monotonic
  %is_first = icmp eq i32 %before, 0
  br i1 %is_first, label %write, label %wait
write:
  %number = add i32 %site, 1
  %block.x = call i32 @llvm.nvvm.read.ptx.sreg.ctaid.x()
  %block.y = call i32 @llvm.nvvm.read.ptx.sreg.ctaid.y()
  %block.z = call i32 @llvm.nvvm.read.ptx.sreg.ctaid.z()
  %thread.x = call i32 @llvm.nvvm.read.ptx.sreg.tid.x()
  %thread.y = call i32 @llvm.nvvm.read.ptx.sreg.tid.y()
  %thread.z = call i32 @llvm.nvvm.read.ptx.sreg.tid.z()
  %at4 = getelementptr i8, ptr addrspace(1) %record, i64 4
  %at8 = getelementptr i8, ptr addrspace(1) %record, i64 8
  %at12 = getelementptr i8, ptr addrspace(1) %record, i64 12
  %at16 = getelementptr i8, ptr addrspace(1) %record, i64 16
  %at20 = getelementptr i8, ptr addrspace(1) %record, i64 20
  %at24 = getelementptr i8, ptr addrspace(1) %record, i64 24
  %at32 = getelementptr i8, ptr addrspace(1) %record, i64 32
  %at40 = getelementptr i8, ptr addrspace(1) %record, i64 40
  store i32 %number, ptr addrspace(1) %record
  store i32 %block.x, ptr addrspace(1) %at4
  store i32 %block.y, ptr addrspace(1) %at8
  store i32 %block.z, ptr addrspace(1) %at12
  store i32 %thread.x, ptr addrspace(1) %at16
  store i32 %thread.y, ptr addrspace(1) %at20
  store i32 %thread.z, ptr addrspace(1) %at24
  store i64 %first, ptr addrspace(1) %at32
  store i64 %second, ptr addrspace(1) %at40
  call void @llvm.nvvm.membar.sys()
  store volatile i32 3, ptr addrspace(1) %lock
  br label %stop
; A trap ends the whole grid, so no other thread may trap before the record is complete.
wait:
  %state = load volatile i32, ptr addrspace(1) %lock
  %is_complete = icmp eq i32 %state, 3
  br i1 %is_complete, label %stop, label %wait
stop:
  call void @llvm.trap()
  unreachable
}

declare i32 @llvm.nvvm.read.ptx.sreg.ctaid.x()
declare i32 @llvm.nvvm.read.ptx.sreg.ctaid.y()
declare i32 @llvm.nvvm.read.ptx.sreg.ctaid.z()
declare i32 @llvm.nvvm.read.ptx.sreg.tid.x()
declare i32 @llvm.nvvm.read.ptx.sreg.tid.y()
declare i32 @llvm.nvvm.read.ptx.sreg.tid.z()
declare void @llvm.nvvm.membar.sys()
declare void @llvm.trap()
