#include "perf_page.hpp"

#include "model.hpp"

#include <algorithm>
#include <cmath>
#include <sstream>

namespace ingot::driver {
namespace {

constexpr std::string_view head = R"(<!DOCTYPE html>
<html lang="en"><head><meta charset="utf-8"><meta name="viewport" content="width=device-width">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<style>
body { font: 14px/1.45 system-ui, sans-serif; color: #1c2330; background: #fff; max-width: 1500px; margin: 2em auto;
       padding: 0 1em }
h1 { font-size: 1.5em; overflow-wrap: anywhere } h2 { font-size: 1.2em; margin: 1.6em 0 .4em }
p, .quiet, dt { color: #586174 }
dl { display: flex; flex-wrap: wrap; gap: .8em 2.2em } dd { margin: 0; font-size: 1.2em; font-weight: 600 }
table { border-collapse: collapse; width: 100% }
th, td { text-align: left; padding: .25em .6em; border-bottom: 1px solid #e1e5ec; vertical-align: top }
table { font-size: 13px } .number { text-align: right; font-variant-numeric: tabular-nums }
td:nth-last-child(-n+2) { overflow-wrap: anywhere; width: 25% }
svg text { font-size: 12px; fill: #1c2330 } .plot { width: 100%; max-width: 1200px }
.grid { stroke: #e1e5ec } .roof { stroke: #1c2330; stroke-width: 2; fill: none }
.family { --colour: #8a5fbf } .contract { --colour: #d9662b } .reduce { --colour: #2a9470 } .map { --colour: #3377cc }
circle { fill: var(--colour); fill-opacity: .55; stroke: var(--colour) }
g:hover circle { fill-opacity: 1 } g:hover text { font-weight: bold }
.graph { display: flex } .graph > svg { flex: none } .graph > div { flex: 1; min-width: 0 }
.edge { fill: none; stroke: #7b8598; stroke-width: 1.4 }
.launch { box-sizing: border-box; height: 96px; margin-bottom: 14px; padding: .3em .7em; overflow-y: auto;
          border: 1px solid #cfd5e0; border-left: 5px solid var(--colour); border-radius: 5px; overflow-wrap: anywhere;
          background: linear-gradient(90deg, #f3ecdd var(--time), #fff var(--time)) }
</style>
)";

// As in the style sheet.
constexpr std::size_t launch_height = 96;
constexpr std::size_t launch_pitch = 110;

/// Names come from files, and must stay text.
std::string html(const cell& content) {
    std::string text;
    for (const char c : text_of(content))
        text +=
            std::string_view("&<>\"'").find(c) == std::string_view::npos ? std::string(1, c) : to_text("&#", +c, ';');
    return text;
}

void write_facts(std::ostream& out, const std::vector<fact>& facts) {
    out << "<dl>";
    for (const auto& [name, content] : facts)
        if (!name.heading.empty())
            out << "<div><dt>" << html(name.heading) << "</dt><dd>" << html(content) << "</dd></div>\n";
    out << "</dl>\n";
}

void write_table(std::ostream& out, const table& t) {
    const auto write_row = [&](const char* tag, const auto& content_at) {
        out << "<tr>";
        for (std::size_t i = 0; i < t.columns.size(); ++i)
            if (!t.columns[i].heading.empty())
                out << '<' << tag << (is_number(t.rows[0][i]) ? " class=number>" : ">") << html(content_at(i)) << "</"
                    << tag << '>';
        out << "</tr>\n";
    };
    out << "<table>";
    write_row("th", [&](std::size_t i) { return t.columns[i].heading; });
    for (const std::vector<cell>& row : t.rows)
        write_row("td", [&](std::size_t i) { return row[i]; });
    out << "</table>\n";
}

/// A logarithmic axis that spans whole powers of ten.
struct axis {
    int low;
    int high;
    double start;
    double end;

    axis(const std::vector<double>& values, double from, double to)
        : low(static_cast<int>(std::floor(std::log10(std::ranges::min(values) / 1.5)))),
          high(static_cast<int>(std::ceil(std::log10(std::ranges::max(values) * 1.5)))), start(from), end(to) {}

    double at(double value) const { return start + (end - start) * (std::log10(value) - low) / (high - low); }
};

void write_line(std::ostream& out, const char* style, std::initializer_list<std::pair<double, double>> points) {
    out << "<polyline class=" << style << " points=\"";
    for (const auto& [x, y] : points)
        out << x << ',' << y << ' ';
    out << "\"/>\n";
}

void write_label(std::ostream& out, double x, double y, const char* anchor, const std::string& text) {
    out << "<text x=" << x << " y=" << y << " text-anchor=" << anchor << '>' << html(text) << "</text>\n";
}

void write_axes(std::ostream& out, const axis& x, const axis& y) {
    for (int power = x.low; power <= x.high; ++power) {
        const double value = std::pow(10, power);
        write_line(out, "grid", {{x.at(value), y.start}, {x.at(value), y.end}});
        write_label(out, x.at(value), y.start + 16, "middle", to_text(value));
    }
    for (int power = y.low; power <= y.high; ++power) {
        const double value = std::pow(10, power);
        write_line(out, "grid", {{x.start, y.at(value)}, {x.end, y.at(value)}});
        write_label(out, x.start - 6, y.at(value) + 4, "end", to_text(value));
    }
    write_label(out, (x.start + x.end) / 2, y.start + 36, "middle", "operations per byte");
    write_label(out, x.start, y.end - 12, "end", "TFLOP/s");
}

void write_roofline(std::ostream& out, const perf_page& page, double all_seconds) {
    constexpr std::size_t most_labels = 16;
    std::vector<kernel_total> shown = page.totals;
    std::erase_if(shown, [](const kernel_total& it) { return it.flops <= 0 || it.bytes <= 0 || it.seconds <= 0; });
    const double peak = page.roof.flops_per_second / 1e12;
    const double ridge = page.roof.flops_per_second / page.roof.bytes_per_second;
    std::vector<double> intensities{ridge};
    std::vector<double> speeds{peak};
    for (const kernel_total& kernel : shown) {
        intensities.push_back(kernel.flops / kernel.bytes);
        speeds.push_back(kernel.tflop_per_second());
    }
    const axis x(intensities, 70, 790);
    const double leftmost = std::pow(10, x.low);
    speeds.push_back(peak * leftmost / ridge);
    const axis y(speeds, 380, 30);

    out << "<svg class=plot viewBox=\"0 0 1200 425\" role=img aria-label=\"Roofline plot\">\n";
    write_axes(out, x, y);
    write_line(out, "roof", {{x.start, y.at(speeds.back())}, {x.at(ridge), y.at(peak)}, {x.end, y.at(peak)}});
    for (std::size_t i = 0; i < shown.size(); ++i) {
        const kernel_total& kernel = shown[i];
        const double across = x.at(kernel.flops / kernel.bytes);
        const double down = y.at(kernel.tflop_per_second());
        const std::string label =
            to_text(kernel.info.name, ": ", text_of(kernel.share_of(page.roof)), "% of the roofline");
        const auto write_dot = [&](double left, double top, double radius) {
            out << "<circle cx=" << left << " cy=" << top << " r=" << radius << " />";
        };
        out << "<g class=\"family " << html(kernel.info.family) << "\"><title>" << html(label) << "</title>";
        write_dot(across, down, 6 + 14 * std::sqrt(kernel.seconds / all_seconds));
        if (i < most_labels) {
            const double line = y.end + 6 + 22 * static_cast<double>(i);
            write_dot(x.end + 35, line, 8);
            write_label(out, across, down + 4, "middle", to_text(i + 1));
            write_label(out, x.end + 35, line + 4, "middle", to_text(i + 1));
            write_label(out, x.end + 50, line + 4, "start", label);
        }
        out << "</g>\n";
    }
    out << "</svg>\n";
}

/// An arc at the left joins each launch to those that it reads; a longer one swings out further.
void write_edges(std::ostream& out, const std::vector<kernel_links>& links) {
    constexpr double width = 120;
    out << "<svg width=" << width << " height=" << links.size() * launch_pitch << '>'
        << R"(<marker id=tip viewBox="0 0 8 8" refX=8 refY=4 markerWidth=6 markerHeight=6 orient=auto>)"
        << R"(<path d="M0,0L8,4L0,8z" fill="#7b8598"/></marker>)" << '\n';
    for (std::size_t to = 0; to < links.size(); ++to) {
        for (const std::size_t from : links[to].sources) {
            const std::size_t top = from * launch_pitch + launch_height * 3 / 4;
            const std::size_t bottom = to * launch_pitch + launch_height / 4;
            const double bend = width - std::min(150.0, 36 + 30 * std::log2(static_cast<double>(to - from)));
            out << "<path class=edge marker-end=\"url(#tip)\" d=\"M" << width << ',' << top << " C" << bend << ','
                << top << ' ' << bend << ',' << bottom << ' ' << width << ',' << bottom << "\"/>\n";
        }
    }
    out << "</svg>";
}

void write_list(std::ostream& out, const char* heading, const std::vector<std::string>& items) {
    for (const std::string& item : items)
        out << (&item == items.data() ? to_text(" <span class=quiet>", heading, "</span> ") : ", ") << html(item);
}

void write_graph(std::ostream& out, const perf_page& page) {
    double slowest = 1e-12;
    for (const kernel_total& launch : page.launches)
        slowest = std::max(slowest, launch.seconds);
    out << "<div class=graph>";
    if (!page.links.empty())
        write_edges(out, page.links);
    out << "<div>\n";
    for (std::size_t i = 0; i < page.launches.size(); ++i) {
        const kernel_total& launch = page.launches[i];
        out << "<div class=\"launch family " << html(launch.info.family)
            << "\" style=\"--time:" << std::lround(100 * launch.seconds / slowest) << "%\"><b>"
            << html(launch.info.name) << "</b> " << html(launch.seconds * 1e6) << " µs";
        if (!page.links.empty()) {
            std::vector<std::string> shapes;
            for (const shape& result : page.links[i].results)
                shapes.push_back(to_text(result));
            write_list(out, "gives", shapes);
            write_list(out, "reads", page.links[i].inputs);
            write_list(out, "writes", page.links[i].outputs);
        }
        out << "<br><span class=quiet>ops</span> " << html(summarize_ops(launch.info)) << "<br>";
        write_list(out, "nodes", launch.info.nodes);
        out << "</div>\n";
    }
    out << "</div></div>\n";
}

} // namespace

std::string to_html(const perf_page& page) {
    double all_seconds = 0;
    for (const kernel_total& kernel : page.totals)
        all_seconds += kernel.seconds;
    std::ostringstream out;
    out << head << "<title>" << html(page.title) << "</title></head><body>\n<h1>" << html(page.title) << "</h1>\n";
    write_facts(out, page.printed.facts);
    out << "<h2>Kernels, slowest first</h2>\n";
    for (const table& t : page.printed.tables)
        if (is_shown(t))
            write_table(out, t);
    for (const slow_path& path : page.slow_paths)
        out << (&path == page.slow_paths.data() ? "<h2>Slow paths</h2>\n<p>" : "<p>") << html(to_text(path))
            << "</p>\n";
    out << "<h2>Roofline</h2>\n";
    if (page.roof.is_known()) {
        out << "<p>A dot is a kernel that does arithmetic, and its size is its time. The slope is the limit of memory, "
               "which data in a cache can pass. The flat is the limit of arithmetic.</p>\n";
        write_roofline(out, page, all_seconds);
    } else {
        out << "<p>This target's times say nothing of a chip. --roofline gives limits to plot them against.</p>\n";
    }
    out << "<h2>Fused graph</h2>\n<p>Each launch in order, shaded by its time. "
        << (page.links.empty() ? "There are no arrows for a saved file, or a model with control flow."
                               : "An arrow leads from a launch to one that reads its result.")
        << "</p>\n";
    write_graph(out, page);
    out << "</body></html>\n";
    return out.str();
}

} // namespace ingot::driver
