// SPDX-License-Identifier: MIT
// The few numbers of the SPIR-V specification that mirror.hpp needs.
#pragma once
#include <cstdint>
#include <cstring>
#include <map>
#include <string>
#include <vector>

using Word = std::uint32_t;
using Words = std::vector<Word>;

namespace spirv {

enum Op : Word {
  TypeBool = 20,
  TypeInt = 21,
  TypeVector = 23,
  TypePointer = 32,
  Constant = 43,
  ConstantComposite = 44,
  ConstantNull = 46,
  Function = 54,
  FunctionParameter = 55,
  FunctionCall = 57,
  Variable = 59,
  Load = 61,
  AccessChain = 65,
  InBoundsPtrAccessChain = 70,
  Decorate = 71,
  VectorExtractDynamic = 77,
  CompositeConstruct = 80,
  CompositeExtract = 81,
  CopyObject = 83,
  ConvertFToU = 109,
  UConvert = 113,
  PtrCastToGeneric = 121,
  Bitcast = 124,
  IAdd = 128,
  ISub = 130,
  UMod = 137,
  Select = 169,
  IEqual = 170,
  BitCount = 205,
  ControlBarrier = 224,
  Phi = 245,
  GroupAll = 261,
  GroupBroadcast = 263,
  GroupIAdd = 264,
  GroupSMax = 271,
  GroupNonUniformElect = 333,
  GroupNonUniformQuadSwap = 366,
  GroupIMul = 6401,
  GroupLogicalXor = 6408,
};

enum BuiltIn : Word {
  NumWorkgroups = 24,
  WorkgroupSize = 25,
  WorkgroupId = 26,
  LocalInvocationId = 27,
  GlobalInvocationId = 28,
  LocalInvocationIndex = 29,
  GlobalSize = 31,
  GlobalOffset = 33,
  GlobalLinearId = 34,
  SubgroupMaxSize = 37,
  NumSubgroups = 38,
  SubgroupId = 40,
};

enum Scope : Word { Workgroup = 2, Subgroup = 3 };

constexpr Word kBuiltInDecoration = 11, kLinkageDecoration = 41, kImport = 1, kInputStorage = 1, kReduce = 0;

inline bool is_arithmetic_collective(Word op) {
  return (op >= GroupIAdd && op <= GroupSMax) || (op >= GroupIMul && op <= GroupLogicalXor);
}

inline bool is_collective(Word op) {
  return is_arithmetic_collective(op) || (op >= GroupAll && op <= GroupBroadcast) ||
         (op >= GroupNonUniformElect && op <= GroupNonUniformQuadSwap);
}

// These begin with their result's type and name, and can give an integer or a vector of them.
inline bool may_give_an_id(Word op) {
  return op == Constant || op == ConstantComposite || op == ConstantNull || op == FunctionParameter ||
         op == FunctionCall || op == Load || op == Phi || (op >= VectorExtractDynamic && op <= CopyObject) ||
         (op >= ConvertFToU && op <= BitCount) || is_collective(op);
}

// The operands of the decoration that links a variable to a built-in.
inline Words imported(Word variable, Word builtin) {
  static const std::map<Word, std::string> names = {
      {NumWorkgroups, "NumWorkgroups"}, {WorkgroupSize, "WorkgroupSize"}, {GlobalSize, "GlobalSize"},
      {GlobalOffset, "GlobalOffset"},   {NumSubgroups, "NumSubgroups"},   {SubgroupMaxSize, "SubgroupMaxSize"}};
  const std::string name = "__spirv_BuiltIn" + names.at(builtin);
  Words operands = {variable, kLinkageDecoration};
  operands.resize(2 + name.size() / sizeof(Word) + 1);
  std::memcpy(&operands[2], name.data(), name.size());
  operands.push_back(kImport);
  return operands;
}

}  // namespace spirv
