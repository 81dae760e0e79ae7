// SPDX-License-Identifier: MIT
// The worker's side of its socket, and the little JSON that it writes.
#pragma once
#include <cstdio>
#include <cstdlib>
#include <stdexcept>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

class Channel {
 public:
  explicit Channel(int socket) : in_(fdopen(socket, "r")), out_(fdopen(socket, "w")) {}

  bool read_line(std::string& line) {
    line.clear();
    for (int letter; (letter = std::fgetc(in_)) != '\n'; line += static_cast<char>(letter)) {
      if (letter == EOF) return false;
    }
    return true;
  }

  void read_bytes(void* data, std::size_t bytes) {
    if (std::fread(data, 1, bytes, in_) != bytes) throw std::runtime_error("qx closed the channel");
  }

  void write_bytes(const void* data, std::size_t bytes) {
    std::fwrite(data, 1, bytes, out_);
    std::fflush(out_);
  }

  void write_line(const std::string& line) { write_bytes((line + "\n").data(), line.size() + 1); }

 private:
  std::FILE* in_;
  std::FILE* out_;
};

class Json {
 public:
  template <class Value>
  Json& add(std::string_view name, const Value& value) {
    fields_ += (fields_.empty() ? "" : ",") + encode(name) + ":" + encode(value);
    return *this;
  }

  std::string text() const { return "{" + fields_ + "}"; }

 private:
  template <class Value>
  static std::string encode(const Value& value) {
    if constexpr (std::is_same_v<Value, bool>) {
      return value ? "true" : "false";
    } else if constexpr (std::is_arithmetic_v<Value>) {
      return std::to_string(value);
    } else if constexpr (std::is_same_v<Value, Json>) {
      return value.text();
    } else if constexpr (std::is_convertible_v<Value, std::string_view>) {
      std::string quoted = "\"";
      for (const char letter : std::string_view(value)) {
        if (letter == '"' || letter == '\\') quoted += '\\';
        quoted += letter >= ' ' && letter <= '~' ? letter : ' ';
      }
      return quoted + "\"";
    } else {
      std::string items;
      for (const auto& item : value) items += (items.empty() ? "" : ",") + encode(item);
      return "[" + items + "]";
    }
  }

  std::string fields_;
};
