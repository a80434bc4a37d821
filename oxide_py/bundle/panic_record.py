"""How a panicking thread tells the host where and why, before it traps.

A module that can panic has the 16-byte global `CHANNEL`, which starts as zeros: a pointer to a
record, and a lock that the first thread to panic takes. The host arms it by writing the device
address of a zeroed, host-mapped record, and zero after it. Unarmed, a panic is a plain trap.
"""

import struct

REPORTER = "oxide_panic"  # the device function that writes the record
CHANNEL = "oxide_panic_channel"
CHANNEL_LAYOUT = struct.Struct("<QQ")

VALUES = 2

# 1 + the index of the panic site (0 while there was no panic), block x y z, thread x y z, values.
RECORD_LAYOUT = struct.Struct(f"<I3I3I4x{VALUES}Q")
