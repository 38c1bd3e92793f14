#include "lib/report/chart.h"

#include <fmt/format.h>

#include <cmath>
#include <vector>

#include "lib/report/commands.h"
#include "lib/report/html.h"
#include "lib/report/kills.h"
#include "lib/report/processes.h"
#include "lib/report/series.h"
#include "lib/report/waits.h"
#include "lib/report/words.h"
#include "lib/sys/text.h"

namespace jobhook::report {
namespace {

// Okabe and Ito's colours, which readers with any common colour blindness can tell apart.
constexpr std::array kColours{"#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#999999"};
constexpr const char* kJobColour = "currentColor";
constexpr double kLeft = 68;
constexpr double kPlotWidth = 840;
constexpr size_t kMostMarks = 200;
constexpr size_t kMostBars = 10;  // For the largest, and again for the busiest.
constexpr double kRowHeight = 20;

// A plot's band of the picture, and the values that it spans.
struct Plot {
  double top;
  double height;
  double most;
  std::vector<double> Series::*values;

  [[nodiscard]] double y(double value) const { return top + height * (1 - std::min(value / most, 1.0)); }
};

double x_at(double place) { return kLeft + place * kPlotWidth; }

std::string svg_text(double x, double y, std::string_view anchor, std::string_view text) {
  return fmt::format(R"(<text x="{:.1f}" y="{:.1f}" text-anchor="{}">{}</text>)", x, y, anchor,
                     html_escaped(text));
}

// Lines across the plot at a power of two, so that sizes come out round.
template <typename Label>
std::string value_axis(const Plot& plot, double most_lines, Label label) {
  const double gap = std::exp2(std::ceil(std::log2(plot.most / most_lines)));
  std::string svg;
  for (int i = 0; i * gap <= plot.most; ++i) {
    const double y = plot.y(i * gap);
    svg += fmt::format(R"(<path class="grid" d="M{} {:.1f}h{}"/>)", kLeft, y, kPlotWidth);
    svg += svg_text(kLeft - 8, y + 4, "end", label(i * gap));
  }
  return svg;
}

std::string time_axis(const Timeline& line, double y) {
  constexpr double kMostTicks = 9;
  constexpr auto kGaps = std::to_array<double>({0.01, 0.05, 0.1, 0.25, 0.5,  1,    2,     5,     10,   30, 60,
                                                120,  300,  600, 1800, 3600, 7200, 21600, 43200, 86400});
  const auto* round = std::ranges::lower_bound(kGaps, line.seconds / kMostTicks);
  const double gap =
      round != kGaps.end() ? *round : std::ceil(line.seconds / kMostTicks / kGaps.back()) * kGaps.back();
  std::string svg;
  for (int i = 0; i * gap <= line.seconds; ++i) {
    const double x = x_at(i * gap / line.seconds);
    svg += fmt::format(R"(<path class="grid" d="M{:.1f} {}v5"/>)", x, y);
    svg += svg_text(x, y + 19, "middle", duration_text(i * gap));
  }
  return svg;
}

std::string series_path(const Plot& plot, const Series& series, std::string_view kind,
                        std::string_view colour) {
  std::string path = fmt::format("M{} {}", kLeft, plot.y(0));
  const std::vector<double>& values = series.*plot.values;
  for (size_t i = 0; i < kSlices; ++i) {
    if (i + 1 < kSlices && std::abs(plot.y(values[i + 1]) - plot.y(values[i])) < 1e-6) continue;
    path += fmt::format("V{:.1f}H{:.0f}", plot.y(values[i]), x_at(static_cast<double>(i + 1) / kSlices));
  }
  return fmt::format(R"(<path class="{}" color="{}" d="{}V{}"><title>{}</title></path>)", kind, colour, path,
                     plot.y(0), html_escaped(series.name));
}

std::string series_paths(const Plot& plot, const Timeline& line) {
  std::string svg = line.steps.size() > 1 ? series_path(plot, line.job, "total", kJobColour) : "";
  for (size_t i = 0; i < line.steps.size(); ++i)
    svg += series_path(plot, line.steps[i], "step", kColours.at(i));
  return svg;
}

// Follows the limit through its updates. What lies above the plot is left out.
std::string limit_path(const Plot& plot, const Timeline& line, const Level& level, std::string_view colour) {
  std::string path;
  double from = kLeft;
  const auto draw = [&](std::optional<uint64_t> limit, double to) {
    if (limit && static_cast<double>(*limit) <= plot.most) {
      path += fmt::format("M{:.1f} {:.1f}H{:.1f}", from, plot.y(static_cast<double>(*limit)), to);
    }
    from = to;
  };
  for (const LimitChange& change : level.limit_changes) draw(change.before, x_at(line.place_of(change.time)));
  draw(level.limits.memory, x_at(1));
  return path.empty() ? path : fmt::format(R"(<path class="limit" color="{}" d="{}"/>)", colour, path);
}

std::string kill_marks(const RunRecord& run, const Timeline& line, double top, double bottom) {
  std::string svg;
  for (const Kill& kill : first_few(run.oom_kills, kMostMarks)) {
    const double place = line.place_of(kill.time);
    std::string text = "OOM kill: " + victim_text(kill);
    std::erase(text, '`');
    svg += fmt::format(R"(<g class="kill"><title>{}</title><path d="M{:.1f} {}V{}l-5 -9h10l-5 9"/>)",
                       html_escaped(text), x_at(place), bottom, top);
    if (&kill == &run.oom_kills.front()) {
      svg += svg_text(x_at(place) + (place > 0.5 ? -10 : 10), top - 2, place > 0.5 ? "end" : "start", text);
    }
    svg += "</g>";
  }
  return svg;
}

std::string wait_bands(const RunRecord& run, const Timeline& line, const Plot& plot) {
  std::string svg;
  for (const WaitStretch& stretch : waits_of(run).stretches) {
    const double from = x_at(line.place_of(stretch.from));
    svg += fmt::format(
        R"(<rect class="wait" x="{:.1f}" y="{}" width="{:.1f}" height="{}"><title>Up to {} waited for room</title></rect>)",
        from, plot.top, std::max(x_at(line.place_of(stretch.to)) - from, 0.5), plot.height, stretch.count);
  }
  return svg;
}

// In the bar if it fits there, and else in the widest of that and the room on each side.
std::string bar_label(double from, double to, double y, std::string text) {
  constexpr double kCharacterWidth = 6.7;
  constexpr double kPadding = 4;
  const auto characters_in = [](double width) {
    return static_cast<size_t>(std::max(width - 2 * kPadding, 0.0) / kCharacterWidth);
  };
  // Bytes stand for characters, which leaves room for wide ones.
  const bool is_inside =
      characters_in(to - from) >= text.size() || to - from >= std::max(from - kLeft, x_at(1) - to);
  const bool is_before = !is_inside && from - kLeft > x_at(1) - to;
  size_t most = characters_in(is_inside ? to - from : is_before ? from - kLeft : x_at(1) - to);
  if (text.size() > most) {
    for (--most; !sys::starts_character(text[most]);) --most;
    text = text.substr(0, most) + "…";
  }
  const double x = is_inside ? from + kPadding : is_before ? from - kPadding : to + kPadding;
  return R"(<g class="label">)" + svg_text(x, y, is_before ? "end" : "start", text) + "</g>";
}

// A row for each, from when it started until it was last seen.
std::string process_bars(const std::vector<StepsProcess>& processes, const Timeline& line, double top) {
  std::string svg = processes.empty() ? "" : svg_text(0, top - 8, "start", "Largest and busiest processes");
  for (size_t row = 0; row < processes.size(); ++row) {
    const StepsProcess& process = processes[row];
    const auto x_of = [&](const std::string& time) {
      return x_at(line.place_of(sys::parse_time(time).value_or(line.start)));
    };
    const double from = x_of(process.started_at);
    const double to = std::max(x_of(process.last_seen_at), from + 1);
    const double y = top + static_cast<double>(row) * kRowHeight;
    const auto step =
        static_cast<size_t>(std::ranges::find(line.steps, process.step, &Series::name) - line.steps.begin());

    svg += fmt::format(
        R"(<g class="process" color="{}"><title>{}</title><rect x="{:.1f}" y="{}" width="{:.1f}" height="{}"/>{}</g>)",
        kColours.at(std::min(step, kColours.size() - 1)), html_escaped(long_command(process, SIZE_MAX)), from,
        y, to - from, kRowHeight - 4, bar_label(from, to, y + 12, short_command(process)));
    svg += svg_text(kLeft - 8, y + 12, "end", size_text(process.peak));
  }
  return svg;
}

std::string legend_item(const Series& series, std::string_view colour) {
  const auto limit = series.level != nullptr ? series.level->limits.memory : std::nullopt;
  return fmt::format(R"(<span><b style="color:{}">&#9632;</b> {}{}</span> )", colour,
                     html_escaped(series.title), limit ? fmt::format(" (limit {})", size_text(limit)) : "");
}

// Room for the highest use, and for each limit that would not flatten it.
double memory_range(const Timeline& line) {
  constexpr double kFlattest = 8;
  const double used = std::max(std::ranges::max(line.job.bytes), double{1 << 20});
  double most = used;
  const auto make_room = [&](const Level* level) {
    if (level == nullptr || !level->limits.memory) return;
    const auto limit = static_cast<double>(*level->limits.memory);
    const auto peak = static_cast<double>(level->usage.memory.peak.value_or(0));
    if (limit <= kFlattest * std::max(used, peak)) most = std::max(most, limit);
  };
  make_room(line.job.level);
  for (const Series& step : line.steps) make_room(step.level);
  return std::min(most * 1.06, 0x1p62);
}

}  // namespace

std::string chart_html(const RunRecord& run) {
  const Timeline line = timeline(run, kColours.size());
  if (line.steps.empty()) return "<p class=\"note\">The record has no samples to chart.</p>\n";
  const Plot memory{34, 240, memory_range(line), &Series::bytes};
  const Plot cpu{310, 80, std::max(std::ranges::max(line.job.cpus), 1.0) * 1.06, &Series::cpus};
  const double bottom = cpu.top + cpu.height;

  std::string svg =
      value_axis(memory, 6, [](double bytes) { return size_text(static_cast<uint64_t>(bytes)); });
  svg += value_axis(cpu, 4, [](double cpus) { return fmt::format("{}", cpus); });
  svg += time_axis(line, bottom);
  const std::string waits = wait_bands(run, line, memory);
  svg += waits;
  svg += svg_text(0, 12, "start", "Memory without cache") + svg_text(0, cpu.top - 10, "start", "CPUs busy");
  svg += series_paths(memory, line) + series_paths(cpu, line) + limit_path(memory, line, run, kJobColour);
  std::string legend = legend_item(line.job, kJobColour);
  for (size_t i = 0; i < line.steps.size(); ++i) {
    const Series& step = line.steps[i];
    if (step.level != nullptr) svg += limit_path(memory, line, *step.level, kColours.at(i));
    legend += legend_item(step, kColours.at(i));
  }
  const std::vector<StepsProcess> processes = notable_processes(run, kMostBars);
  const double bars_top = bottom + 48;
  const double end =
      processes.empty() ? bottom : bars_top + static_cast<double>(processes.size()) * kRowHeight;
  return fmt::format(
      "<figure><svg viewBox=\"0 0 936 {}\" role=\"img\" aria-label=\"Memory and CPU use over "
      "time\">{}{}{}</svg>\n"
      "<figcaption>{}<span class=\"note\">Dashed lines are limits.{}</span></figcaption></figure>\n",
      std::max(bottom + 26, end), svg, process_bars(processes, line, bars_top),
      kill_marks(run, line, memory.top - 4, end), legend,
      waits.empty() ? "" : " Where it is shaded, work waited for room.");
}

}  // namespace jobhook::report
