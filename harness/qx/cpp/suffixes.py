# SPDX-License-Identifier: MIT
"""Which files are C++."""

HEADER_SUFFIXES = (".h", ".hh", ".hpp", ".hxx", ".inc", ".inl")
SOURCE_SUFFIXES = (".cpp", ".cc", ".cxx", ".sycl")
CPP_SUFFIXES = SOURCE_SUFFIXES + HEADER_SUFFIXES
