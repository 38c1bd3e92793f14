#pragma once

#include <chrono>
#include <concepts>
#include <nlohmann/json.hpp>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <variant>

#include "lib/sys/error.h"

// Makes a struct convertible to and from JSON. A missing member keeps its default, so that a format can grow.
// Unlike the library's own macro it makes templates, so only the files that convert pay to compile them.
#define JOBHOOK_JSON(Type, ...)                                                             \
  template <std::same_as<nlohmann::json> J>                                                 \
  void to_json(J& nlohmann_json_j, const Type& nlohmann_json_t) {                           \
    NLOHMANN_JSON_EXPAND(NLOHMANN_JSON_PASTE(NLOHMANN_JSON_TO, __VA_ARGS__))                \
  }                                                                                         \
  template <std::same_as<nlohmann::json> J>                                                 \
  void from_json(const J& nlohmann_json_j, Type& nlohmann_json_t) {                         \
    const Type nlohmann_json_default_obj{};                                                 \
    NLOHMANN_JSON_EXPAND(NLOHMANN_JSON_PASTE(NLOHMANN_JSON_FROM_WITH_DEFAULT, __VA_ARGS__)) \
  }

// In a `json_fields`, for the members whose keys are their names.
#define JOBHOOK_FIELD(member) field(#member, jobhook_object.member);
#define JOBHOOK_FIELDS(object, ...)                                       \
  {                                                                       \
    auto& jobhook_object = (object);                                      \
    NLOHMANN_JSON_EXPAND(NLOHMANN_JSON_PASTE(JOBHOOK_FIELD, __VA_ARGS__)) \
  }

namespace jobhook {
using Json = nlohmann::json;
}

namespace jobhook::sys {

inline constexpr int kDeepestJson = 64;

// Refuses text that is malformed or nested too deeply. `subject` names it in the message.
Json parse_json(std::string_view text, std::string_view subject);

// A file of jobhook's own live state. Nothing if it is damaged: only a power cut, with the state on a disk,
// does that, and nothing that the file told of is left then.
std::optional<Json> parse_state(std::string_view text);

template <typename Value>
std::optional<Value> state_in(const std::optional<std::string>& text) {
  const auto json = parse_state(text.value_or(""));
  return json ? std::optional{json->template get<Value>()} : std::nullopt;
}

JOBHOOK_JSON(Problem, kind, cause, remedy)

// For a struct whose keys are not its members' names. Define `json_fields(auto& field, Type& value)` beside
// it, and call `field(KEY, value.MEMBER)` there for each.
struct JsonReader {
  const Json& object;
  void operator()(const char* key, auto& member) const {
    if (const auto found = object.find(key); found != object.end()) found->get_to(member);
  }
};
struct JsonWriter {
  Json& object;
  void operator()(const char* key, const auto& member) const { object[key] = member; }
};
template <typename T>
concept HasJsonFields = requires(JsonReader reader, T value) {
  json_fields(reader, value);
};

// Never fails: bytes that are not UTF-8 become U+FFFD.
std::string to_text(const Json& json, int indent = -1);

}  // namespace jobhook::sys

namespace nlohmann {

template <jobhook::sys::HasJsonFields T>
struct adl_serializer<T> {
  static void to_json(std::same_as<json> auto& out, const T& value) {
    jobhook::sys::JsonWriter writer{out};
    json_fields(writer, const_cast<T&>(value));  // The writer changes nothing.
  }
  static void from_json(const std::same_as<json> auto& in, T& value) {
    jobhook::sys::JsonReader reader{in};
    json_fields(reader, value);
  }
};

template <typename T>
struct adl_serializer<std::optional<T>> {
  static void to_json(json& out, const std::optional<T>& value) {
    out = value ? json(*value) : json(nullptr);
  }
  static void from_json(const json& in, std::optional<T>& value) {
    value = in.is_null() ? std::nullopt : std::optional<T>{in.get<T>()};
  }
};

// The place of the alternative, and its value.
template <typename... Alternatives>
struct adl_serializer<std::variant<Alternatives...>> {
  static void to_json(json& out, const std::variant<Alternatives...>& value) {
    std::visit([&](const auto& each) { out = json::array({value.index(), each}); }, value);
  }
  static void from_json(const json& in, std::variant<Alternatives...>& value) {
    size_t place = 0;
    ((in.at(0) == place++ ? void(value = in.at(1).get<Alternatives>()) : void()), ...);
  }
};

template <typename Rep, typename Period>
struct adl_serializer<std::chrono::duration<Rep, Period>> {
  using Value = std::chrono::duration<Rep, Period>;
  static void to_json(json& out, Value value) { out = value.count(); }
  static void from_json(const json& in, Value& value) { value = Value{in.get<Rep>()}; }
};

template <typename Clock, typename Duration>
struct adl_serializer<std::chrono::time_point<Clock, Duration>> {
  using Value = std::chrono::time_point<Clock, Duration>;
  static void to_json(json& out, Value value) { out = value.time_since_epoch(); }
  static void from_json(const json& in, Value& value) { value = Value{in.get<Duration>()}; }
};

}  // namespace nlohmann
