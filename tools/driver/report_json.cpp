#include "report.hpp"

#include <nlohmann/json.hpp>

namespace ingot::driver {
namespace {

using json = nlohmann::ordered_json;

json json_of(const cell& content) {
    return std::visit([](const auto& x) { return json(x); }, content);
}

json json_of(const std::vector<fact>& facts) {
    json object = json::object();
    for (const fact& each : facts)
        object[each.name.key] = json_of(each.content);
    return object;
}

/// Names in a model need not be valid UTF-8.
std::string serialize(const json& document) {
    return document.dump(2, ' ', false, json::error_handler_t::replace) + '\n';
}

} // namespace

void print_json(std::ostream& out, const report& r) {
    json document = json_of(r.facts);
    for (const table& t : r.tables) {
        json& rows = document[t.key] = json::array();
        for (const std::vector<cell>& row : t.rows) {
            json& object = rows.emplace_back();
            for (std::size_t column = 0; column < row.size(); ++column) {
                if (!t.columns[column].key.empty())
                    object[t.columns[column].key] = json_of(row[column]);
            }
        }
    }
    if (!r.text.empty())
        document["text"] = r.text;
    out << serialize(document);
}

std::string trace_json(const std::vector<trace_event>& events) {
    json list = json::array();
    double start = 0;
    for (const trace_event& each : events) {
        list.push_back({{"name", each.name},
                        {"ph", "X"},
                        {"pid", 0},
                        {"tid", 0},
                        {"ts", start},
                        {"dur", each.microseconds},
                        {"args", json_of(each.details)}});
        start += each.microseconds;
    }
    return serialize({{"traceEvents", list}});
}

} // namespace ingot::driver
