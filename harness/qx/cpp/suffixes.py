# SPDX-License-Identifier: MIT
"""Which files are C++."""

HEADER_SUFFIXES = (".h", ".hh", ".hpp", ".hxx", ".inc", ".inl", ".ipp", ".tpp")
SOURCE_SUFFIXES = (".cpp", ".cc", ".cxx", ".sycl")
CPP_SUFFIXES = SOURCE_SUFFIXES + HEADER_SUFFIXES
C_SUFFIX = ".c"
"""A kernel is never C, but a function that its launcher calls may be."""
