"""A GPU, through cuda-python's driver API.

It works in the device's primary context, which PyTorch and CuPy share, and never changes a thread's
current device. A kernel's fault surfaces in some later call and kills the context;
`CudaDevice.failure` works out what it was from the panic records and the recent launches.
"""

from __future__ import annotations

import atexit
import ctypes
import logging
import os
from collections import defaultdict, deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache
from math import prod
from typing import Any

from cuda.bindings import driver as cu

from ..bundle import Bundle, Image, Kernel, PanicSite
from ..bundle.panic_record import CHANNEL, CHANNEL_LAYOUT, RECORD_LAYOUT
from ..errors import BundleError, DeviceError, OxideError
from . import foreign, gpus, panics
from .arguments import parameter_offsets
from .geometry import Limits, Shape
from .provider import Device, Direct, Entry, Program, Start, runnable_images, when_collected
from .selection import DeviceInfo, refuse_after_fork, resolve_name

_RESULT = cu.CUresult
_DEVICE = cu.CUdevice_attribute
_FUNCTION = cu.CUfunction_attribute

# Which of these a `trap` gives depends on the GPU.
_TRAPS = (_RESULT.CUDA_ERROR_LAUNCH_FAILED, _RESULT.CUDA_ERROR_ILLEGAL_INSTRUCTION)
_FAULTS = (
    *_TRAPS,
    _RESULT.CUDA_ERROR_ASSERT,
    _RESULT.CUDA_ERROR_HARDWARE_STACK_ERROR,
    _RESULT.CUDA_ERROR_ILLEGAL_ADDRESS,
    _RESULT.CUDA_ERROR_INVALID_ADDRESS_SPACE,
    _RESULT.CUDA_ERROR_INVALID_PC,
    _RESULT.CUDA_ERROR_LAUNCH_TIMEOUT,
    _RESULT.CUDA_ERROR_MISALIGNED_ADDRESS,
)
_LOST = "CUDA's context is lost: this process cannot use {} again"
_JIT_LOG_BYTES = 16 * 1024


class CudaDevice(Device):
    def __init__(self, info: DeviceInfo, index: int) -> None:
        super().__init__(info)
        self.ordinal = index
        self._process = os.getpid()
        self._held: deque[tuple[int, object]] = deque()  # each until its event is done
        self._postponed: list[Callable[[], object]] = []  # until no graph is being captured
        self._lost: OxideError | None = None
        self.records: dict[int, Sequence[PanicSite]] = {}  # armed ones, by host address
        # For each stream, what was launched since it was last seen idle. None is any stream.
        self.launched: defaultdict[int | None, set[_Launched]] = defaultdict(set)
        self.handle = self._checked(cu.cuDeviceGet, index)
        self.context = self._checked(cu.cuDevicePrimaryCtxRetain, self.handle)
        atexit.register(self._log_unseen_panic)

    def call(self, function: Callable[..., Any], *arguments: Any) -> Any:
        """Call the driver in this device's context, and return its result or raise its error."""
        return self._result(function, self.attempt(function, *arguments))

    def attempt(self, function: Callable[..., Any], *arguments: Any) -> tuple[Any, ...]:
        """Call the driver in this device's context, and return its status and results."""
        refuse_after_fork()
        (status,) = cu.cuCtxPushCurrent(self.context)
        if status:
            return status, None
        try:
            return tuple(function(*arguments))
        except RuntimeError as error:  # the driver is too old to have the function
            raise DeviceError(f"{self}: {error}") from None
        finally:
            cu.cuCtxPopCurrent()

    def release(self, function: Callable[..., Any], handle: Any) -> None:
        """For finalisers, which cannot raise. A fault stays, and the next call reports it."""
        if os.getpid() == self._process:
            self.attempt(function, handle)

    def when_idle(self, release: Callable[..., object], *arguments: Any) -> None:
        """For finalisers too. They run at any time, and waiting would ruin a graph's capture."""
        if os.getpid() != self._process:
            return
        self._postponed.append(lambda: release(*arguments))
        if not any(map(self._is_capturing, {0, *foreign.current_streams(self)})):
            self._wait_and_release()

    def hold(self, objects: object, stream: int) -> None:
        if self._is_capturing(stream):
            return  # a graph's arrays are for its maker to keep
        self._held.append((self.record_event(stream), objects))
        self._let_go()

    def failure(self, function: Callable[..., Any], status: Any, detail: str = "") -> OxideError:
        refuse_after_fork()
        name = getattr(status, "name", f"error {status}")
        if self._lost is not None:
            first = str(self._lost).splitlines()[0]
            return DeviceError(f"{_LOST.format(self)}, after this earlier failure: {first}")
        if status not in _FAULTS:
            return DeviceError(f"{function.__name__} failed on {self}: {name}{detail}")
        self._lost = self._diagnose(status, name)
        return self._lost

    def attribute(self, name: str) -> int:
        attribute = getattr(_DEVICE, f"CU_DEVICE_ATTRIBUTE_{name}")
        return int(self._checked(cu.cuDeviceGetAttribute, attribute, self.handle))

    def load(self, bundle: Bundle) -> Program:
        images = runnable_images(bundle, self.info.capability)
        if not images:
            raise BundleError(
                f"the bundle was built for {', '.join(image.target for image in bundle.images)}, "
                f"which {self} ({self.info.model}, sm_{self.info.capability}) cannot run: "
                "build it with that in `arch`, which takes a list"
            )
        options = [
            cu.CUjit_option.CU_JIT_ERROR_LOG_BUFFER,
            cu.CUjit_option.CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES,
        ]
        for image in images:
            log = bytearray(_JIT_LOG_BYTES)
            ptx = image.ptx.encode() + b"\0"
            status, handle = self.attempt(cu.cuModuleLoadDataEx, ptx, 2, options, [log, len(log)])[
                :2
            ]
            if not status:
                return _CudaProgram(self, image, handle)
            detail = "\n" + log.partition(b"\0")[0].decode(errors="replace")
            if status != _RESULT.CUDA_ERROR_UNSUPPORTED_PTX_VERSION:
                break
            detail = f": the driver is too old for {image.target}; build for an older one{detail}"
        raise self.failure(cu.cuModuleLoadDataEx, status, detail.rstrip())

    def allocate(self, size: int) -> int:
        status, *results = self.attempt(cu.cuMemAlloc, size)
        if status == _RESULT.CUDA_ERROR_OUT_OF_MEMORY and self.scratch:
            self.scratch.clear()
            return self.allocate(size)
        if status:
            raise self.failure(cu.cuMemAlloc, status, f" ({size} bytes)")
        return int(results[0])

    def free(self, address: int) -> None:
        self.when_idle(self.release, cu.cuMemFree, address)

    def upload(self, address: int, host_address: int, size: int) -> None:
        self.call(cu.cuMemcpyHtoD, address, host_address, size)
        self.synchronize(0)  # it returns once the data is on its way

    def download(self, host_address: int, address: int, size: int) -> None:
        self.synchronize()  # so that a fault is raised before any byte is written
        self.call(cu.cuMemcpyDtoH, host_address, address, size)

    def clear(self, address: int, size: int) -> None:
        self.call(cu.cuMemsetD8, address, 0, size)
        self.synchronize(0)

    def synchronize(self, stream: int | None = None) -> None:
        recent = list(self.launched.values()) if stream is None else [self.launched[stream]]
        before = [(launched, launched.copy()) for launched in recent]
        if stream is None:
            self._result(cu.cuCtxSynchronize, (self._wait_and_release(), None))
        else:
            self.call(cu.cuStreamSynchronize, cu.CUstream(stream))
        for launched, finished in before:
            launched -= finished
        self._let_go()

    def create_stream(self) -> int:
        return int(self.call(cu.cuStreamCreate, 0))  # it synchronises with the default stream

    def destroy_stream(self, stream: int) -> None:
        self.launched[0] |= self.launched.pop(stream, set())  # the default stream waits for it
        self.release(cu.cuStreamDestroy, cu.CUstream(stream))

    def record_event(self, stream: int) -> int:
        event = self.call(cu.cuEventCreate, 0)
        try:
            self.call(cu.cuEventRecord, event, cu.CUstream(stream))
        except OxideError:
            self.destroy_event(int(event))
            raise
        return int(event)

    def destroy_event(self, event: int) -> None:
        self.release(cu.cuEventDestroy, cu.CUevent(event))

    def order_after(self, stream: int, event: int) -> None:
        self.call(cu.cuStreamWaitEvent, cu.CUstream(stream), cu.CUevent(event), 0)

    def event_done(self, event: int, wait: bool) -> bool:
        function = cu.cuEventSynchronize if wait else cu.cuEventQuery
        status = self.attempt(function, cu.CUevent(event))[0]
        if status and status != _RESULT.CUDA_ERROR_NOT_READY:
            raise self.failure(function, status)
        return not status

    def seconds_between(self, start: int, end: int) -> float:
        return float(self.call(cu.cuEventElapsedTime, cu.CUevent(start), cu.CUevent(end))) / 1000

    def _is_capturing(self, stream: int) -> bool:
        """The default stream gives an error while one that it would wait for is being captured."""
        status, *state = self.attempt(cu.cuStreamIsCapturing, cu.CUstream(stream))
        return bool(status or state[0])

    def _wait_and_release(self) -> Any:
        """The status of the wait. After a fault nothing is released: it may hold a panic."""
        ready, self._postponed = self._postponed, []
        status = self.attempt(cu.cuCtxSynchronize)[0]
        if status:
            self._postponed += ready
        else:
            for release in ready:
                release()
        return status

    def _let_go(self) -> None:
        with suppress(IndexError):  # another thread may take the last
            while True:
                event, _ = oldest = self._held.popleft()
                if not self.event_done(event, wait=False):
                    self._held.appendleft(oldest)
                    return
                self.destroy_event(event)

    def _log_unseen_panic(self) -> None:
        """If another library was the first to meet the lost context, it could not say why."""
        if self._lost is None and os.getpid() == self._process and (panic := self._recorded("")):
            logging.getLogger("oxide_py").error("A kernel on %s panicked: %s", self, panic)

    def _checked(self, function: Callable[..., Any], *arguments: Any) -> Any:
        """Call a function that needs no context."""
        return self._result(function, function(*arguments))

    def _result(self, function: Callable[..., Any], outcome: tuple[Any, ...]) -> Any:
        if outcome[0]:
            raise self.failure(function, outcome[0])
        return outcome[1] if len(outcome) == 2 else outcome[1:]

    def _recent(self) -> set[_Launched]:
        return set().union(*self.launched.values())

    def _recorded(self, note: str) -> OxideError | None:
        for address, sites in list(self.records.items()):
            record = ctypes.string_at(address, RECORD_LAYOUT.size)
            kernels = [each.kernel for each in self._recent() if each.record == address]
            if panic := panics.recorded_panic(record, sites, kernels, note):
                return panic
        return None

    def _diagnose(self, status: Any, name: str) -> OxideError:
        note = f"\n  {_LOST.format(self)}"
        if panic := self._recorded(note):
            return panic
        kernels = [each.kernel for each in self._recent()]
        note = panics.stack_note(kernels) + note
        if status in _TRAPS and kernels:
            return panics.trap(kernels, note=f"\n  the driver reported {name}{note}")
        return panics.fault(name, kernels, note)


class _Launched:
    """What a diagnosis needs to know of a launch. It keeps nothing on the device alive."""

    def __init__(self, kernel: Kernel, record: int | None) -> None:
        self.kernel = kernel
        self.record = record


class _CudaProgram(Program):
    def __init__(self, device: CudaDevice, image: Image, handle: Any) -> None:
        self.device = device
        self.image = image
        self.handle = handle
        self.record: int | None = None
        when_collected(self, device.when_idle, device.release, cu.cuModuleUnload, handle)
        if image.panic_sites:
            self._arm()

    def entry(self, kernel: Kernel) -> Entry:
        return _CudaEntry(self, kernel)

    def variable(self, symbol: str) -> tuple[int, int]:
        address, size = self.look_up(cu.cuModuleGetGlobal, symbol)
        return int(address), size

    def look_up(self, function: Callable[..., Any], symbol: str) -> list[Any]:
        status, *results = self.device.attempt(function, self.handle, symbol.encode())
        if status == _RESULT.CUDA_ERROR_NOT_FOUND:
            raise BundleError(f"the bundle's PTX has no `{symbol}`")
        if status:
            raise self.device.failure(function, status)
        return results

    def _arm(self) -> None:
        """The record is in host memory, which can still be read once the context is dead."""
        device, size = self.device, RECORD_LAYOUT.size
        record = self.record = int(
            device.call(cu.cuMemHostAlloc, size, cu.CU_MEMHOSTALLOC_DEVICEMAP)
        )
        ctypes.memset(record, 0, size)
        device.records[record] = self.image.panic_sites
        when_collected(self, device.when_idle, _free_record, device, record)
        channel = CHANNEL_LAYOUT.pack(int(device.call(cu.cuMemHostGetDevicePointer, record, 0)), 0)
        device.call(cu.cuMemcpyHtoD, self.variable(CHANNEL)[0], channel, len(channel))
        device.synchronize(0)


def _free_record(device: CudaDevice, record: int) -> None:
    del device.records[record]
    device.release(cu.cuMemFreeHost, record)


class _CudaEntry(Entry):
    def __init__(self, program: _CudaProgram, kernel: Kernel) -> None:
        self._program = program
        self._launched = _Launched(kernel, program.record)
        self._offsets = parameter_offsets(kernel)
        device = program.device
        [self._handle] = program.look_up(cu.cuModuleGetFunction, kernel.symbol)
        self.limits = Limits(
            grid=_extent(device, "MAX_GRID_DIM"),
            block=_extent(device, "MAX_BLOCK_DIM"),
            threads=self._attribute(_FUNCTION.CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK),
            shared_bytes=device.attribute("MAX_SHARED_MEMORY_PER_BLOCK_OPTIN")
            - self._attribute(_FUNCTION.CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES),
        )
        stack = cu.CUlimit.CU_LIMIT_STACK_SIZE
        if kernel.unbounded_stack and device.call(cu.cuCtxGetLimit, stack) < panics.STACK_BYTES:
            device.call(cu.cuCtxSetLimit, stack, panics.STACK_BYTES)

    def resident_blocks(self, shape: Shape) -> int | None:
        if not self._launched.kernel.cooperative:
            return None
        self._allow(shape.shared_bytes)
        device, occupancy = self._program.device, cu.cuOccupancyMaxActiveBlocksPerMultiprocessor
        each: int = device.call(occupancy, self._handle, prod(shape.block), shape.shared_bytes)
        return each * device.attribute("MULTIPROCESSOR_COUNT")

    def starter(self, shape: Shape, stream: int) -> Start:
        self._allow(shape.shared_bytes)
        device, offsets, note = self._program.device, self._offsets, self._launched
        launch, extra = cu.cuLaunchKernel, [0]
        if note.kernel.cooperative:
            launch, extra = cu.cuLaunchCooperativeKernel, []
        fixed = self._handle, *shape.grid, *shape.block, shape.shared_bytes, cu.CUstream(stream)
        # With a table, the driver places each parameter itself, whatever padding it wants.
        table_type = ctypes.c_void_p * len(offsets)

        def start(arguments: bytes) -> None:
            data = ctypes.create_string_buffer(arguments)
            base = ctypes.addressof(data)
            table = table_type(*[base + offset for offset in offsets])
            self._program.device.call(launch, *fixed, ctypes.addressof(table), *extra)
            device.launched[stream].add(note)

        return start

    def direct(self, shape: Shape, stream: int | None) -> Direct:
        self._allow(shape.shared_bytes)
        device, note = self._program.device, self._launched
        launch = "cuLaunchCooperativeKernel" if note.kernel.cooperative else "cuLaunchKernel"
        switches = "cuCtxGetCurrent", "cuCtxPushCurrent_v2", "cuCtxPopCurrent_v2"
        get, push, pop = map(_address_of, switches)
        handles = int(self._handle), int(device.context)
        return Direct(_address_of(launch), *handles, get, push, pop, device.launched[stream], note)

    def _allow(self, shared_bytes: int) -> None:
        """Past 48 KiB needs an opt-in. Asking for all there is means that none undoes another."""
        dynamic = _FUNCTION.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES
        if shared_bytes and shared_bytes > self._attribute(dynamic):
            most = self.limits.shared_bytes
            self._program.device.call(cu.cuFuncSetAttribute, self._handle, dynamic, most)

    def _attribute(self, attribute: Any) -> int:
        return int(self._program.device.call(cu.cuFuncGetAttribute, attribute, self._handle))


def ordinal_of(address: int) -> int:
    """Of the GPU that holds this memory. Asking needs no context, so it opens no device."""
    resolve_name("cuda")
    attribute = cu.CUpointer_attribute.CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL
    status, ordinal = cu.cuPointerGetAttribute(attribute, address)
    if status:
        raise DeviceError(f"CUDA knows no memory at {address:#x} ({status.name})")
    return int(ordinal)


@cache
def _address_of(function: str) -> int:
    return ctypes.cast(getattr(gpus.open_driver(), function), ctypes.c_void_p).value or 0


def _extent(device: CudaDevice, name: str) -> tuple[int, int, int]:
    x, y, z = (device.attribute(f"{name}_{axis}") for axis in "XYZ")
    return x, y, z
