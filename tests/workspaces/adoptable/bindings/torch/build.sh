# SPDX-License-Identifier: MIT
echo "BUILT = True" > "$(dirname "$0")/extension.py"
