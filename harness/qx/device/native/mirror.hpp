// SPDX-License-Identifier: MIT
// Rewrites a SPIR-V module so that its work-items and work-groups count from the other end.
//
// The CPU device runs the first work-item first, which hides a missing barrier. With mirrored ids it runs last. In a
// module that uses sub-groups, whole sub-groups trade places and each keeps its lanes, so shuffles stay right.
#pragma once
#include <cstdint>
#include <cstring>
#include <map>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

#include "spirv.hpp"

class Mirror {
 public:
  explicit Mirror(std::string_view module) : words_(module.size() / sizeof(Word)) {
    std::memcpy(words_.data(), module.data(), words_.size() * sizeof(Word));
    for (const auto sign : {"ubgroup", "sub_group", "matrix"}) has_sub_groups_ |= module.find(sign) != module.npos;
    for (auto at = words_.begin() + kHeaderWords; at < words_.end() && *at >> 16; at += *at >> 16) {
      survey(code_.emplace_back(*at & 0xFFFF, Words(at + 1, at + (*at >> 16))));
    }
  }

  // Throws std::domain_error, with the reason, where the ids cannot be mirrored consistently.
  Words rewritten() {
    u64_ = declared(TypeInt, {64, 0});
    u32_ = declared(TypeInt, {32, 0});
    ids_ = declared(TypeVector, {u64_, 3});
    bool_ = declared(TypeBool, {});
    Words preamble, globals;
    Words* section = &preamble;
    for (auto [op, operands] : code_) {
      if (op == Decorate && section == &preamble) section = &globals;
      if (op == Function) section = &functions_;
      if (op == GroupBroadcast && scope(operands) == Workgroup) operands[4] = local_id(operands[4]);
      if (op == Load && is_mirrored(operands[2])) {
        mirror_load(operands[0], operands[1], places_[operands[2]]);
      } else {
        append(*section, op, operands);
      }
    }
    Words module(words_.begin(), words_.begin() + kHeaderWords);
    for (const Words* part : {&preamble, &decorations_, &globals, &declarations_, &functions_}) {
      module.insert(module.end(), part->begin(), part->end());
    }
    return module;
  }

 private:
  using enum spirv::Op;
  using enum spirv::BuiltIn;
  using enum spirv::Scope;
  static constexpr int kHeaderWords = 5, kIdBound = 3;

  struct Place {
    Word builtin, axis;
  };

  void survey(const std::pair<Word, Words>& instruction) {
    const auto& [op, operands] = instruction;
    if (op == Decorate && operands[1] == spirv::kBuiltInDecoration) {
      variables_[operands[2]] = operands[0];
      places_[operands[0]] = {operands[2], 0};
      if (operands[2] == LocalInvocationIndex || operands[2] == GlobalLinearId) refuse("it reads a linear id");
    }
    if (op == Constant) constants_[operands[1]] = operands[2];
    if (op == Variable && places_.contains(operands[1])) storage_ = operands[2];
    if (op == Bitcast || op == PtrCastToGeneric || (op >= AccessChain && op <= InBoundsPtrAccessChain)) {
      if (!places_.contains(operands[2])) return;
      Place place = places_[operands[2]];
      // An axis is addressed by its index, or by its offset in bytes.
      for (const Word index : Words(operands.begin() + 3, operands.end())) {
        if (!constants_.contains(index)) refuse("it picks an id's axis at run time");
        place.axis += constants_[index] < 8 ? constants_[index] : constants_[index] / 8;
      }
      places_[operands[1]] = place;
    }
    if (op == ControlBarrier) has_sub_groups_ |= constants_[operands[0]] == Subgroup;
    if (spirv::is_collective(op)) has_sub_groups_ |= scope(operands) == Subgroup;
    if (spirv::is_arithmetic_collective(op) && scope(operands) == Workgroup && operands[3] != spirv::kReduce) {
      refuse("a scan over a work-group follows the device's own order");
    }
  }

  [[noreturn]] static void refuse(const char* reason) { throw std::domain_error(reason); }

  Word scope(const Words& collective) { return constants_[collective[2]]; }

  bool is_mirrored(Word pointer) {
    const Word builtin = places_.contains(pointer) ? places_[pointer].builtin : 0;
    return builtin == WorkgroupId || builtin == LocalInvocationId || builtin == GlobalInvocationId ||
           builtin == SubgroupId;
  }

  void mirror_load(Word type, Word result, Place place) {
    Word value;
    if (place.builtin == SubgroupId && type == u32_) {
      value = emit(UConvert, u32_, {mirrored(read(SubgroupId), read(NumSubgroups), number(1))});
    } else if (type == ids_) {
      value = emit(CompositeConstruct, ids_, {id({place.builtin, 0}), id({place.builtin, 1}), id({place.builtin, 2})});
    } else if (type == u64_) {
      value = id(place);
    } else {
      refuse("it reads an id in an unknown way");
    }
    append(functions_, CopyObject, {type, result, value});
  }

  Word id(Place place) {
    const auto [builtin, axis] = place;
    const Word own = read(builtin, axis);
    if (builtin == WorkgroupId) return mirrored(own, read(NumWorkgroups, axis), number(1));
    if (builtin == LocalInvocationId) return mirrored(own, read(WorkgroupSize, axis), lanes(axis));
    const Word offset = read(GlobalOffset, axis);
    return emit(IAdd, u64_, {offset, mirrored(emit(ISub, u64_, {own, offset}), read(GlobalSize, axis), lanes(axis))});
  }

  // A broadcast names its sender by the device's own id.
  Word local_id(Word given) {
    Word type = 0, axes = 0;
    for (const auto& [op, operands] : code_) {
      if (spirv::may_give_an_id(op) && operands.size() > 1 && operands[1] == given) type = operands[0];
    }
    const auto sender = [&](Word id, Word axis) { return mirrored(id, read(WorkgroupSize, axis), lanes(axis)); };
    if (type == u64_) return sender(given, 0);
    for (const auto& [op, operands] : code_) {
      if (op == TypeVector && operands[0] == type && operands[1] == u64_) axes = operands[2];
    }
    if (!axes) refuse("a broadcast names its sender in an unknown way");
    Words parts;
    for (Word axis = 0; axis < axes; ++axis) parts.push_back(sender(emit(CompositeExtract, u64_, {given, axis}), axis));
    return emit(CompositeConstruct, type, parts);
  }

  Word lanes(Word axis) { return has_sub_groups_ && axis == 0 ? read(SubgroupMaxSize) : number(1); }

  // Blocks of ids trade places, and each keeps its own order. A partial sub-group has no partner, so then none moves.
  Word mirrored(Word id, Word size, Word block) {
    const Word within = emit(UMod, u64_, {id, block});
    const Word next_block = emit(IAdd, u64_, {emit(ISub, u64_, {id, within}), block});
    const Word other = emit(IAdd, u64_, {emit(ISub, u64_, {size, next_block}), within});
    if (!has_sub_groups_) return other;
    const Word partial = emit(UMod, u64_, {read(WorkgroupSize, 0), read(SubgroupMaxSize)});
    return emit(Select, u64_, {emit(IEqual, bool_, {partial, number(0)}), other, id});
  }

  Word read(Word builtin, Word axis = 0) {
    const bool has_axes = builtin < SubgroupMaxSize;
    const Word type = has_axes ? ids_ : u32_;
    if (!variables_.contains(builtin)) {
      const Word pointer = declared(TypePointer, {storage_, type}), variable = variables_[builtin] = fresh();
      append(declarations_, Variable, {pointer, variable, storage_});
      append(decorations_, Decorate, {variable, spirv::kBuiltInDecoration, builtin});
      append(decorations_, Decorate, spirv::imported(variable, builtin));
    }
    const Word value = emit(Load, type, {variables_[builtin]});
    return has_axes ? emit(CompositeExtract, u64_, {value, axis}) : emit(UConvert, u64_, {value});
  }

  Word declared(Word op, Words details) {
    for (const auto& [other, operands] : code_) {
      if (other == op && Words(operands.begin() + 1, operands.end()) == details) return operands[0];
    }
    details.insert(details.begin(), fresh());
    append(declarations_, op, details);
    return details[0];
  }

  Word number(Word value) {
    const Word result = fresh();
    append(declarations_, Constant, {u64_, result, value, 0});
    return result;
  }

  Word emit(Word op, Word type, Words operands) {
    operands.insert(operands.begin(), {type, fresh()});
    append(functions_, op, operands);
    return operands[1];
  }

  Word fresh() { return words_[kIdBound]++; }

  static void append(Words& section, Word op, const Words& operands) {
    section.push_back(Word(operands.size() + 1) << 16 | op);
    section.insert(section.end(), operands.begin(), operands.end());
  }

  Words words_, decorations_, declarations_, functions_;
  std::vector<std::pair<Word, Words>> code_;
  std::map<Word, Word> variables_, constants_;
  std::map<Word, Place> places_;  // pointers into the built-in variables
  Word u64_ = 0, u32_ = 0, ids_ = 0, bool_ = 0, storage_ = spirv::kInputStorage;
  bool has_sub_groups_ = false;
};
