#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace jobhook::trace {

// How this kernel lays out one tracepoint's records, and the same fields in CTF.
class EventFormat {
 public:
  // `text` is the event's format file in tracefs.
  EventFormat(std::string name, const std::string& text);

  [[nodiscard]] const std::string& name() const { return name_; }
  [[nodiscard]] uint16_t id() const { return id_; }
  // The members of a struct in CTF's metadata.
  [[nodiscard]] std::string declaration() const;
  // Appends what `declaration` describes, whatever the record holds.
  void encode(std::string_view record, std::string& out) const;

 private:
  enum class Place { kInline, kFromStart, kFromField };  // The last two give an offset and a length.

  struct Field {
    std::string name;
    size_t offset = 0;
    size_t size = 0;
    size_t element = 1;  // Bytes in each integer.
    Place place = Place::kInline;
    bool is_text = false;
    bool is_signed = false;
    bool is_address = false;
  };

  static std::string_view bytes_of(const Field& field, std::string_view record);

  std::string name_;
  uint16_t id_ = 0;
  std::vector<Field> fields_;
};

}  // namespace jobhook::trace
