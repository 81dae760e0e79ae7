// SPDX-License-Identifier: MIT
// The kernel `shift` has another header of this name.
#pragma once

constexpr float kAmount = -1;
