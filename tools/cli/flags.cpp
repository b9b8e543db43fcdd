// The only file that includes CLI11.
#include "cli/flags.h"

#include <CLI/CLI.hpp>
#include <algorithm>
#include <array>
#include <functional>
#include <type_traits>
#include <utility>

#include "cli/command.h"
#include "cli/fields.h"
#include "util/byte_size.h"

namespace gemmsmith::cli {
namespace {

using enum Kind;

// In the order of `Kind`.
constexpr std::array kKindNames{"a GEMM", "a convolution", "a quantiser", "a norm",
                                "a layer of experts"};

constexpr const char* kFilesHeading = "Tensors, from safetensors files or sharded checkpoints";
constexpr const char* kModelHeading = "A model, in place of a problem";
constexpr const char* kTimingHeading = "Timing";
// The flags and headings that the launch of a manifest's entry takes, and those that a model does.
constexpr auto kSharedWithEntry =
    std::to_array<std::string_view>({"--m", "--batch", "--operand", kFilesHeading, kTimingHeading});
constexpr auto kSharedWithModel = std::to_array<std::string_view>(
    {kModelHeading, "Launch", "Schedule", "--dtype", "--out-dtype", "--bias-dtype", "--scaling",
     "--fast-accum", "--transpose", "--gather", "--scatter"});

constexpr auto kTensorsOfExperts = std::to_array<std::pair<const char*, const char*>>({
    {"up", "[experts,2*width,hidden], or half of that with no gate"},
    {"down", "[experts,hidden,width]"},
    {"ids", "[m,picks]"},
    {"weights", "[m,picks]"},
    {"scale_up", "As --scale-b, for each expert"},
    {"scale_down", "The same"},
    {"scale_x", "[1], where --scaling gives all of x one scale"},
    {"scale_h", "[1], the same for the activation"},
    {"bias_up", "[experts,2*width]"},
    {"bias_down", "[experts,hidden]"},
    {"shared", "[m,hidden], added to y"},
    {"expert_map", "[all_experts]"},
    {"logits", "[m,experts], in place of --ids and --weights"},
    {"routing_bias", "[experts]"},
});

// The kinds of operation that take each flag. All take one that is not listed.
using Takers = std::map<std::string, std::vector<Kind>>;

// Flags under one heading of a command's help.
class Section {
 public:
  using Take = std::function<void(const std::string&)>;

  Section(CLI::App& app, const char* heading) : app_(app), heading_(heading) {}

  CLI::Option* custom(const std::string& flag, const char* form, const std::string& help,
                      const Take& take) {
    return app_.add_option_function<std::string>(flag, take, help)
        ->type_name(form)
        ->group(heading_);
  }

  template <class T>
  CLI::Option* value(const std::string& flag, const char* form, T& target,
                     const std::string& help) {
    return custom(flag, form, help,
                  [flag, &target](const std::string& text) { parse(flag, text, target); });
  }

  // It takes "1" or "0". Of --x and --no-x, the last one given holds.
  CLI::Option* custom_toggle(const std::string& flag, bool negatable, const std::string& help,
                             const Take& take) {
    const auto take_count = [take](std::int64_t count) { take(count > 0 ? "1" : "0"); };
    const std::string flags = negatable ? fmt::format("{},!--no-{}", flag, flag.substr(2)) : flag;
    return app_.add_flag_function(flags, take_count, help)->take_last()->group(heading_);
  }

  template <class Bool>
  CLI::Option* toggle(const std::string& flag, Bool& target, const std::string& help) {
    return custom_toggle(flag, IsOptional<Bool>, help,
                         [&target](const std::string& text) { target = text == "1"; });
  }

  // A list in lower case. The flag may be repeated.
  void words(const char* flag, std::vector<std::string>& target, const std::string& help) {
    const auto take = [flag, &target](const std::string& text) {
      parse(flag, lower_case(text), target);
    };
    custom(flag, "NAME", help, take)->join(',');
  }

  // NAME=VALUE. The flag may be repeated.
  void named(const char* flag, const char* form, const char* help,
             const std::function<void(const std::string&, const std::string&)>& take) {
    const auto take_all = [flag, form, take](const std::vector<std::string>& items) {
      for (const std::string& item : items) {
        const std::size_t at = item.find('=');
        if (at == 0 || at == std::string::npos) reject("{} is \"{}\". Give {}.", flag, item, form);
        take(item.substr(0, at), item.substr(at + 1));
      }
    };
    app_.add_option_function<std::vector<std::string>>(flag, take_all, help)
        ->allow_extra_args(false)
        ->type_name(form)
        ->group(heading_);
  }

  // For a field of type T, in the library's table.
  template <class T>
  void field(const std::string& flag, const std::string& help, bool negatable, const Take& take) {
    if constexpr (IsOptional<T>) {
      field<typename T::value_type>(flag, help, true, take);
    } else if constexpr (std::is_same_v<T, bool>) {
      custom_toggle(flag, negatable, help, take);
    } else if constexpr (IsEnum<T>) {
      // A field that takes only some of the values lists them in its own help.
      const auto is_listed = [&help](std::string_view name) {
        return help.find(fmt::format(" {}", name)) != std::string::npos;
      };
      const bool has_list = std::ranges::count_if(names_of<T>(), is_listed) > 1;
      custom(flag, form_of<T>(),
             has_list ? help : fmt::format("{}. One of: {}", help, fmt::join(names_of<T>(), ", ")),
             take);
    } else {
      custom(flag, form_of<T>(), help, take);
    }
  }

 private:
  template <class T>
  static const char* form_of() {
    if (IsEnum<T>) return std::is_same_v<T, Type> ? "TYPE" : "NAME";
    if (std::is_same_v<T, Tile>) return "MxNxK";
    if (std::is_same_v<T, Packing>) return "FORMAT";
    if (std::is_same_v<T, std::string>) return "TEXT";
    return IsVector<T> ? "N[xN[xN]]" : std::is_floating_point_v<T> ? "X" : "N";
  }

  CLI::App& app_;
  const char* heading_;
};

void add_common(Section s, Flags& f) {
  std::map<std::string_view, std::string> help;
  for_each_field<ContextOptions>([&help](const auto& field) { help[field.name] = field.help; });
  s.words("--target", f.target_names, help["target"]);
  s.words("--chip", f.chips,
          "The GPU to plan for, such as h100-pcie or h20, or its multiprocessors");
  s.value("--cache-dir", "DIR", f.context.cache_dir, help["cache_dir"]);
  s.custom("--cache-layer", "DIR[:DIR]", help["cache_layers"], [&f](const std::string& text) {
     for (const std::string_view layer : split(text, ':')) {
       parse("--cache-layer", layer, f.context.cache_layers.emplace_back());
     }
   })->join(':');
  s.custom("--cache-max-size", "SIZE", help["cache_max_bytes"], [&f](const std::string& text) {
    f.context.cache_max_bytes = parse_byte_size("--cache-max-size", text);
  });
  s.toggle("--trust-cache", f.context.trust_cache, help["trust_cache"]);
  s.value("--on-miss", "POLICY", f.context.on_miss, help["on_miss"]);
  s.value("--tuning", "FILE", f.context.tuning, help["tuning"]);
  s.toggle("--no-tuning", f.context.ignore_tuning, help["ignore_tuning"]);
  s.toggle("--verbose", f.verbose, "Tell of each hit, miss, compilation and eviction");
  s.toggle("--json", f.json, "Print one JSON object");
}

// Notes that `kind` takes `flag`, and returns whether the flag is still to be added.
bool is_first_taker(Takers& takers, const std::string& flag, Kind kind) {
  takers[flag].push_back(kind);
  return takers[flag].size() == 1;
}

// What these flags say is only kept, since it depends on the kind of operation what it means.
template <class Struct>
void add_fields(Section s, Kind kind, Flags& f, Takers& takers) {
  const auto keep = [&f](const std::string& flag) {
    return [&f, flag](const std::string& text) { f.texts[flag] = text; };
  };
  bool has_layouts = false;
  for_each_field<Struct>([&]<class T, class Access>(const Field<Struct, T, Access>& field) {
    has_layouts = has_layouts || std::is_same_v<T, Layout>;
    if (std::is_same_v<T, Layout> || std::is_same_v<T, std::vector<NamedOperand>> ||
        std::is_same_v<T, std::optional<Routing>>)
      return;
    const std::string flag = flag_of(Fields<Struct>::kName, field.name);
    if (is_first_taker(takers, flag, kind)) {
      bool is_on = false;
      if constexpr (std::is_same_v<T, bool>) is_on = Struct{}.*field.member;
      const char* more = flag == "--m" ? ". bench and tune take a list: 1,16,256" : "";
      s.field<T>(flag, std::string(field.help) + more, is_on, keep(flag));
    }
    const std::string most = flag_of(fmt::format("max_{}", field.name));
    if (std::is_same_v<T, Range> && is_first_taker(takers, most, kind)) {
      s.custom(most, "N", fmt::format("Compile for every {} up to this", flag), keep(most));
    }
  });
  for_each_field<Layout>([&](const auto& field) {
    const std::string flag = flag_of("Layout", field.name);
    if (!has_layouts || !is_first_taker(takers, flag, kind)) return;
    const char* form = field.name == "transposed" ? "OPERAND,..." : "OPERAND=N,...";
    s.custom(flag, form, std::string(field.help), keep(flag))->join(',');
  });
}

void add_product(Section s, Flags& f, Takers& takers) {
  add_fields<Problem>(s, gemm, f, takers);
  s.value("--group-sizes", "N,...", f.group_sizes, "Rows of each expert; MxNxK for --form groups");
  s.named("--operand", "NAME=FILE[:TENSOR]", "An operand of the epilogue. May be repeated",
          [&f](const std::string& name, const std::string& text) {
            f.files.push_back({name, "--operand " + name, "", true});
            parse("--operand", text, f.files.back().argument);
          });
  s.named("--operand-dtype", "NAME=TYPE", "f32, bf16 or f16. May be repeated",
          [&f](const std::string& name, const std::string& text) {
            parse("--operand-dtype", text, f.operand_dtypes[name]);
          });
  takers["--group-sizes"] = takers["--operand"] = takers["--operand-dtype"] = {gemm};
}

void add_files(Section s, Flags& f, Takers& takers) {
  const auto add = [&](const char* tensor, std::vector<Kind> kinds, const char* help) {
    const std::string flag = flag_of(tensor);
    takers[flag] = std::move(kinds);
    s.custom(flag, "FILE[:TENSOR]", help, [&f, tensor, flag](const std::string& text) {
      parse(flag, text, f.files.emplace_back(TensorFile{tensor, flag}).argument);
    });
  };
  add("a", {gemm}, "[m,k], or [batch,m,k]");
  add("b", {gemm}, "[n,k], or [batch,n,k]");
  add("layer", {gemm},
      "A quantised layer, such as DIR:model.layers.0.mlp.up_proj, in place of --b");
  add("c", {gemm}, "[m,n], added to the product");
  add("scale_a", {gemm}, "[1], [m] or [m,k/128]");
  add("scale_b", {gemm}, "[1], [n], [n/128,k/128] or [n,k/128]");
  add("scale_d", {gemm}, "[1], by which an FP8 D is divided");
  add("x", {conv, quantizer, norm, moe}, "[batch,in,size...] or [batch,size...,in]; else [m,k]");
  add("weight", {conv, norm}, "[out,in,kernel...], or transposed [in,out,kernel...]; a norm's [k]");
  add("bias", {gemm, conv, norm}, "[n], added to each row; with --epilogue, its operand bias");
  add("dy", {conv}, "The gradient of y. Implies --gradients");
  add("residual", {norm}, "[m,k], added to x");
  add("scale", {quantizer, norm}, "[1]. Implies --given-scale and --granularity tensor");
  for (const auto& [tensor, help] : kTensorsOfExperts) add(tensor, {moe}, help);
  s.value("--seed", "N", f.seed, "For the tensors left out, which are random");
}

template <class Struct>
void add_options(Section s, Struct& options) {
  for_each_field<Struct>([&]<class T, class Access>(const Field<Struct, T, Access>& field) {
    const std::string flag = flag_of(Fields<Struct>::kName, field.name), help(field.help);
    if constexpr (std::is_same_v<Struct, Schedule>) {
      // One flag gives both.
      if (field.name == "cluster") {
        s.custom(flag, "N|Nx1|1xN", help,
                 [&options, flag](const std::string& text) { parse_cluster(flag, text, options); });
      }
      if (field.name == "cluster" || field.name == "cluster_axis") return;
    }
    if constexpr (!std::is_same_v<T, Schedule>) {
      s.field<T>(flag, help, true, [&value = field.of(options), flag](const std::string& text) {
        parse(flag, text, value);
      });
    }
  });
}

void add_run(Section s, Flags& f) {
  s.toggle("--check", f.check, "Compare every element with an FP64 reference");
  s.value("--out", "FILE", f.out, "Write the results to a safetensors file");
}

void add_bench(Section s, Flags& f, Takers& takers) {
  CLI::Option* sweep = s.value("--sweep", "[N]", f.sweep, "Time the planner's best N schedules")
                           ->expected(0, 1)
                           ->default_str("16");
  s.toggle("--host", f.host, "Time the host's share: launching, compiling and loading")
      ->excludes(sweep);
  s.toggle("--all-forms", f.all_forms,
           "Time a convolution plain and transposed, with channels first and last");
  takers["--sweep"] = takers["--host"] = {gemm};
  takers["--all-forms"] = {conv};
}

void add_model(Section s, DeployFlags& f) {
  s.value("--model", "PATH", f.model, "A Hugging Face config.json, or its folder");
  s.value("--tp", "N", f.serving.tp, "Ranks of tensor parallelism");
  s.value("--ep", "N", f.serving.ep, "Groups of ranks that divide the experts");
  s.value("--max-tokens", "N", f.serving.max_tokens, "The most tokens in a step. Default: 16384");
  s.toggle("--biases", f.serving.biases, "All layers have a bias, or none has");
  s.toggle("--swiglu", f.serving.swiglu, "Fuse silu(gate) * up into the layer before it");
}

void add_deploy(Section s, DeployFlags& f, Takes takes) {
  if (takes == Takes::tune_flags) {
    s.value("--budget", "SECONDS", f.budget, "For all the problems. Default: 60");
    s.value("--candidates", "N", f.candidates, "Schedules to try at each M. Default: 12");
    return;
  }
  s.custom("--shard", "I/N", "Build one of N parts. I counts from 0 or from 1",
           [&f](const std::string& text) { parse_shard("--shard", text, f.precompile); });
  s.toggle("--dry-run", f.precompile.dry_run, "List the problems and count the kernels");
  s.value("--write-manifest", "FILE", f.write_manifest, "Also write the problems as a manifest");
}

void add_source(Section s, Flags& f) {
  s.value("--kind", "NAME", f.kind,
          "gemm, conv, quantizer, norm or moe. Default: the one that the flags suit");
  s.value("--manifest", "FILE", f.manifest, "A list of problems, in place of the flags of one");
  s.value("--entry", "NAME|N", f.entry, "One problem of the manifest, by name or counted from 0");
}

std::vector<const CLI::Option*> given_flags(const CLI::App& app) {
  return app.get_options([](const CLI::Option* x) { return x->count() > 0; });
}

// The first flag that a GEMM does not take chooses the kind, unless --kind does.
void settle_kind(const CLI::App& app, const Takers& takers, Flags& f) {
  const auto stranger_to = [&](Kind kind) -> std::string {
    for (const CLI::Option* flag : given_flags(app)) {
      const auto found = takers.find(flag->get_name());
      if (found != takers.end() && std::ranges::count(found->second, kind) == 0)
        return found->first;
    }
    return "";
  };
  const std::string chooser = app.count("--kind") > 0 ? "--kind" : stranger_to(gemm);
  if (chooser.empty()) return;
  const std::vector<Kind> kinds = chooser == "--kind" ? std::vector{f.kind} : takers.at(chooser);
  for (const Kind kind : kinds) {
    f.kind = kind;
    if (stranger_to(kind).empty()) return;
  }
  const auto name = [](Kind kind) { return kKindNames.at(static_cast<std::size_t>(kind)); };
  const std::string stranger = stranger_to(kinds.front());
  reject("{} applies to {}, but {} makes this {}. Leave one of them out.", stranger,
         name(takers.at(stranger).front()), chooser, name(kinds.front()));
}

// Refuses the flags that a model or a manifest would leave without effect.
void settle_source(const CLI::App& app, bool deploys, Flags& f) {
  if (f.deploy.model && f.manifest) reject("--model and --manifest are both given. Pass one.");
  if (f.entry && !f.manifest) reject("--entry is given, but no --manifest. Name the file too.");
  for (const CLI::Option* flag : given_flags(app)) {
    const auto among = [flag](const auto& list) {
      return std::ranges::count(list, flag->get_name()) +
                 std::ranges::count(list, flag->get_group()) >
             0;
    };
    if (!f.deploy.model && flag->get_group() == kModelHeading) {
      reject("{} applies to a model. Add --model, or leave it out.", flag->get_name());
    }
    const bool times_at = flag->get_name() == "--m" && f.command->takes == Takes::tune_flags;
    if (flag->get_group() == "Options" || times_at || (!deploys && among(kSharedWithEntry)))
      continue;
    if (f.manifest)
      reject("{} does not apply to a manifest. Say it in the file.", flag->get_name());
    if (f.deploy.model && !among(kSharedWithModel)) {
      reject("{} does not apply to a model. Leave it out, or use a manifest.", flag->get_name());
    }
  }
  if (f.deploy.model && app.count("--static-weights") == 0) f.options.static_weights = true;
}

void settle_targets(Flags& f) {
  f.targets = resolve_targets(f.target_names, f.chips);
  if (f.targets.size() > 1 && f.command->takes != Takes::precompile_flags) {
    reject("--target and --chip name {} targets, and only precompile takes several. Name one.",
           f.targets.size());
  }
  const Target& first = f.targets.front();
  f.context.target = first.card.empty() ? first.name : first.card;
  f.context.sms = first.sms;
}

void add_cache_action(CLI::App& app, Flags& f) {
  app.add_option("action", f.cache_action,
                 "ls: show each entry. verify: fail if one is unusable. prune: remove what is "
                 "damaged, left over or past --cache-max-size")
      ->type_name("")
      ->transform(CLI::IsMember({"ls", "verify", "prune"}, CLI::ignore_case))
      ->required();
}

void add_command(CLI::App& program, const Command& command, Flags& f) {
  CLI::App& app = *program.add_subcommand(command.name, command.summary);
  add_common({app, "Options"}, f);
  app.callback([&f, &command] { f.command = &command; });
  if (command.takes == Takes::cache_action) add_cache_action(app, f);
  if (command.takes == Takes::nothing || command.takes == Takes::cache_action) return;

  const bool deploys =
      command.takes == Takes::precompile_flags || command.takes == Takes::tune_flags;
  Takers takers;
  if (command.takes == Takes::run_flags) add_run({app, "Options"}, f);
  if (deploys) add_deploy({app, "Options"}, f.deploy, command.takes);
  add_source({app, "Options"}, f);
  if (command.takes == Takes::bench_flags) add_bench({app, kTimingHeading}, f, takers);
  if (deploys) add_model({app, kModelHeading}, f.deploy);
  add_product({app, "GEMM: D[m,n] = alpha * A[m,k] * B[n,k]^T + beta * C + bias"}, f, takers);
  add_fields<ConvProblem>({app, "Convolution whose stride is its kernel, with --dtype and --batch"},
                          conv, f, takers);
  add_fields<QuantizerProblem>(
      {app, "Quantiser of x[m,k], with --m, --k, --dtype, --out-dtype and layouts"}, quantizer, f,
      takers);
  add_fields<NormProblem>({app, "Norm of x[m,k], with a quantiser's flags and --bias-dtype"}, norm,
                          f, takers);
  add_fields<MoeProblem>(
      {app, "Layer of experts, with --m, --dtype, --b-dtype, --packing, --scaling and --gating"},
      moe, f, takers);
  takers["--packing"].push_back(moe);
  add_fields<Routing>({app, "Its routing, which any of these switches on"}, moe, f, takers);
  add_files({app, kFilesHeading}, f, takers);
  add_options({app, "Schedule"}, f.options.schedule);
  add_options({app, "Launch"}, f.options);
  app.callback([&f, &command, &app, deploys, takers] {
    f.command = &command;
    settle_source(app, deploys, f);
    if (!f.manifest && !f.deploy.model) settle_kind(app, takers, f);
    if (app.count("--kind") > 0 && (f.manifest || f.deploy.model)) {
      reject("--kind is given, but the file says what its problems are. Leave it out.");
    }
  });
}

}  // namespace

std::optional<Flags> parse_flags(int argc, const char* const* argv) {
  Flags flags;
  CLI::App program("Compiles, runs and times matrix multiplications.", "gemmsmith");
  program.ignore_case()->option_defaults()->ignore_case();
  program.set_version_flag("--version", "gemmsmith " + std::string(version()));
  program.get_formatter()->column_width(36);
  program.require_subcommand(0, 1);
  add_common({program, "Options"}, flags);
  for (const Command& command : kCommands) add_command(program, command, flags);
  try {
    program.parse(argc, argv);
  } catch (const CLI::Success& answer) {
    program.exit(answer);
    return {};
  } catch (const CLI::ParseError& error) {
    const auto chosen = program.get_subcommands();
    reject("{}. See gemmsmith {}--help.", error.what(),
           chosen.empty() ? "" : chosen.front()->get_name() + " ");
  }
  if (flags.command == nullptr) reject("no command is given.\n\n{}", program.help());
  settle_targets(flags);
  return flags;
}

}  // namespace gemmsmith::cli
