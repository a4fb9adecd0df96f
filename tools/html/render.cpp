#include "html/render.hpp"

#include <fmt/core.h>

#include <mustache.hpp>
#include <nlohmann/json.hpp>

#include "core/printable.hpp"

namespace sievemm::html {
namespace {

namespace mustache = kainjow::mustache;

mustache::data template_data(const nlohmann::ordered_json& value) {
  if (value.is_string()) return printable(value.get<std::string>());
  if (value.is_number()) return value.is_number_float() ? fmt::format("{:.1f}", value.get<double>()) : value.dump();
  if (!value.is_structured()) return value == true;
  mustache::data data(value.is_array() ? mustache::data::type::list : mustache::data::type::object);
  for (const auto& [key, item] : value.items())
    value.is_array() ? data.push_back(template_data(item)) : data.set(key, template_data(item));
  return data;
}

/// The library's own context takes partials from the values, where a user's text could be read as a template.
struct TemplateContext : mustache::context<std::string> {
  using context::context;
  const mustache::data* get_partial(const std::string& name) const override {
    static const mustache::object kTemplates{
#include "templates.inc"
    };
    return &kTemplates.at(name);
  }
};

}  // namespace

std::string render(const std::string& name, const nlohmann::ordered_json& values) {
  const mustache::data data = template_data(values);
  TemplateContext context(&data);
  mustache::mustache page(context.get_partial(name)->string_value());
  std::string markup = page.render(context);
  if (!page.is_valid()) throw std::logic_error(fmt::format("The template {}: {}.", name, page.error_message()));
  return markup;
}

}  // namespace sievemm::html
