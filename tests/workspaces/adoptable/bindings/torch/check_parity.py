# SPDX-License-Identifier: MIT
import extension

print("PASS" if extension.BUILT else "FAIL")
