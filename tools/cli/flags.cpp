// The only file that includes CLI11.
#include "cli/flags.h"

#include <CLI/CLI.hpp>
#include <algorithm>
#include <array>
#include <functional>
#include <utility>

#include "cli/command.h"
#include "cli/values.h"
#include "util/byte_size.h"
#include "util/fail.h"
#include "util/text.h"

namespace gemmsmith::cli {
namespace {

constexpr const char* kConvHeading = "Convolution whose stride is its kernel";
// A convolution takes these flags too, and all those under these headings.
constexpr auto kSharedWithConv = std::to_array<std::string_view>(
    {"--dtype", "--batch", "--max-batch", "--bias", "--seed", "Options", "Schedule", "Launch"});

constexpr const char* kModelHeading = "A model, in place of a problem";
// What a manifest takes besides, and what a model takes besides those.
constexpr auto kSharedWithManifest = std::to_array<std::string_view>({"Options"});
constexpr auto kSharedWithModel = std::to_array<std::string_view>(
    {kModelHeading, "Launch", "Schedule", "--dtype", "--out-dtype", "--bias-dtype", "--scaling",
     "--fast-accum", "--transpose", "--gather", "--scatter"});

// Flags under one heading of a command's help.
class Section {
 public:
  Section(CLI::App& app, const char* heading) : app_(app), heading_(heading) {}

  CLI::Option* custom(const char* flag, const char* form, const char* help,
                      const std::function<void(const std::string&)>& take) {
    return app_.add_option_function<std::string>(flag, take, help)
        ->type_name(form)
        ->group(heading_);
  }

  template <class T>
  CLI::Option* value(const char* flag, const char* form, T& target, const char* help) {
    return custom(flag, form, help,
                  [flag, &target](const std::string& text) { parse(flag, text, target); });
  }

  // Of --x and --no-x, the last one given holds.
  template <class Bool>
  CLI::Option* toggle(const char* flags, Bool& target, const char* help) {
    const auto take = [&target](std::int64_t count) { target = count > 0; };
    return app_.add_flag_function(flags, take, help)->take_last()->group(heading_);
  }

  // A list, such as "a=384,d=512". The flag may be repeated.
  void list(const char* flag, const char* form, const char* help,
            const std::function<void(std::string_view)>& take) {
    const auto take_all = [take](const std::string& text) {
      for (const std::string_view item : split(text, ',')) take(item);
    };
    custom(flag, form, help, take_all)->join(',');
  }

  // NAME=VALUE. The flag may be repeated.
  template <class T>
  void named(const char* flag, const char* form, std::vector<std::pair<std::string, T>>& target,
             const char* help) {
    const auto take = [flag, form, &target](const std::vector<std::string>& items) {
      for (const std::string& item : items) {
        const std::size_t at = item.find('=');
        if (at == 0 || at == std::string::npos) reject("{} is \"{}\". Give {}.", flag, item, form);
        parse(flag, item.substr(at + 1), target.emplace_back(item.substr(0, at), T{}).second);
      }
    };
    app_.add_option_function<std::vector<std::string>>(flag, take, help)
        ->allow_extra_args(false)
        ->type_name(form)
        ->group(heading_);
  }

  // In lower case.
  void words(const char* flag, std::vector<std::string>& target, const char* help) {
    list(flag, "NAME", help, [flag, &target](std::string_view item) {
      parse(flag, lower_case(item), target.emplace_back());
    });
  }

  // One number for each axis, such as "2x14x14".
  template <class Sizes>
  void axes(const char* flag, Sizes& target, const char* help) {
    custom(flag, "N[xN[xN]]", help, [flag, &target](const std::string& text) {
      std::vector<std::int64_t> sizes;
      for (const std::string_view size : split_sides(text)) parse(flag, size, sizes.emplace_back());
      target = std::move(sizes);
    });
  }

  template <class T>
  void strides(const char* flag, Problem& problem, T Layout::*field, const char* help) {
    list(flag, "OPERAND=N,...", help, [flag, &problem, field](std::string_view item) {
      const auto parts = split(item, '=');
      if (parts.size() != 2) reject("{} has \"{}\". Give OPERAND=N, such as a=384.", flag, item);
      parse(flag, parts[1], layout_named(parts[0], problem).*field);
    });
  }

 private:
  CLI::App& app_;
  const char* heading_;
};

void add_common(Section s, Flags& f) {
  s.words("--target", f.target_names,
          "Such as sm_90a, sm_80, gfx942 or cpu. Default: the GPU present, else cpu");
  s.words("--chip", f.chips,
          "The GPU to plan for, such as h100-pcie or h20, or its multiprocessors");
  s.value("--cache-dir", "DIR", f.context.cache_dir,
          "Default: $GEMMSMITH_CACHE_DIR, else ~/.cache/gemmsmith");
  s.custom("--cache-layer", "DIR[:DIR]", "A cache that is only read. May be repeated",
           [&f](const std::string& text) {
             for (const std::string_view layer : split(text, ':')) {
               parse("--cache-layer", layer, f.context.cache_layers.emplace_back());
             }
           })
      ->join(':');
  s.custom("--cache-max-size", "SIZE", "Such as 500M, 4G (default) or unlimited",
           [&f](const std::string& text) {
             f.context.cache_max_bytes = parse_byte_size("--cache-max-size", text);
           });
  s.toggle("--trust-cache", f.context.trust_cache, "Use a cache that everyone can write to");
  s.value("--on-miss", "POLICY", f.context.on_miss, "compile (default), warn or fail");
  s.value("--tuning", "FILE", f.context.tuning,
          "What tune stores. Default: tuning.json in the cache");
  s.toggle("--no-tuning", f.context.ignore_tuning, "Plan as if nothing had been tuned");
  s.toggle("--verbose", f.verbose, "Tell of each hit, miss, compilation and eviction");
  s.toggle("--json", f.json, "Print one JSON object");
}

void add_problem(Section s, Flags& f) {
  s.value("--m", "N", f.m, "Rows of A and D. bench and tune take a list: 1,16,256");
  s.value("--n", "N", f.n, "Rows of B, and columns of D");
  s.value("--k", "N", f.k, "Columns of A and B");
  s.value("--max-m", "N", f.max_m, "Compile for every M up to this");
  s.value("--dtype", "TYPE", f.dtype,
          "f32, tf32, bf16 (default), f16, e4m3, e5m2, e4m3fnuz or int8");
  s.value("--b-dtype", "TYPE", f.b_dtype, "B's type, to mix e4m3 and e5m2");
  s.value("--out-dtype", "TYPE", f.out_dtype, "f32, bf16, f16, int32, e4m3, e5m2 or e4m3fnuz");
  s.value("--bias-dtype", "TYPE", f.bias_dtype, "Add a bias of this type: f32, bf16 or f16");
  s.value("--scaling", "MODE", f.scaling,
          "none, tensor, row, block, row_tensor, tensor_row or block_1x128");
  s.toggle("--fast-accum", f.problem.fast_accum, "Leave FP8 sums in the tensor core");
  s.value("--alpha", "X", f.problem.alpha, "Multiplies A * B^T");
  s.value("--beta", "X", f.beta, "Multiplies C. Default: 1 with --c, else 0");
}

void add_epilogue(Section s, Flags& f) {
  s.value("--epilogue", "EXPR", f.problem.epilogue,
          "An element of D, such as 'gelu(acc + bias[n]) + r[m,n]' or 'silu(gate) * up'");
  s.named("--operand", "NAME=FILE[:TENSOR]", f.operands, "One of its operands. May be repeated");
  s.named("--operand-dtype", "NAME=TYPE", f.operand_dtypes, "f32, bf16 or f16. May be repeated");
  s.value("--gating", "MODE", f.problem.gating,
          "B holds gate and up in halves (default) or interleaved");
  s.value("--out-scaling", "MODE", f.problem.d_scaling,
          "For an FP8 D: tensor, which is given, or block, which is computed for each 1x128");
}

void add_layouts(Section s, Problem& p) {
  s.list("--transpose", "OPERAND,...",
         "Stored by columns: a as [k,m], b as [k,n], scale-a, scale-b, scale-d",
         [&p](std::string_view item) { layout_named(item, p).transposed = true; });
  s.strides("--stride", p, &Layout::stride, "Elements from one stored row to the next");
  s.strides("--batch-stride", p, &Layout::batch_stride,
            "From one product to the next; 0 shares the operand");
  s.strides("--inner-stride", p, &Layout::inner_stride, "The same, along --inner-batch");
}

void add_forms(Section s, Flags& f) {
  s.value("--batch", "N", f.batch, "The number of products");
  s.value("--max-batch", "N", f.max_batch, "Compile for every number up to this");
  s.value("--inner-batch", "N", f.inner_batch, "A second batch dimension");
  s.value("--group-sizes", "N,...", f.group_sizes, "Rows of each expert; MxNxK for --form groups");
  s.value(
      "--form", "FORM", f.form,
      "dense, strided (with --batch), pointers, groups, experts (with --group-sizes) or masked");
  s.toggle("--gather", f.problem.gather, "Experts read A through random row indices");
  s.toggle("--scatter", f.problem.scatter, "Experts write D through random row indices");
}

void add_files(Section s, Flags& f) {
  const char* file = "FILE[:TENSOR]";
  s.value("--a", file, f.a, "[m,k], or [batch,m,k]");
  s.value("--b", file, f.b, "[n,k], or [batch,n,k]");
  s.value("--c", file, f.c, "[m,n], added to the product");
  s.value("--scale-a", file, f.scale_a, "[1], [m] or [m,k/128]");
  s.value("--scale-b", file, f.scale_b, "[1], [n], [n/128,k/128] or [n,k/128]");
  s.value("--scale-d", file, f.scale_d, "[1], by which an FP8 D is divided");
  s.value("--bias", file, f.bias, "[n], added to each row; with --epilogue, its operand bias");
  s.value("--seed", "N", f.seed, "For the operands left out, which are random");
}

void add_conv(Section s, ConvFlags& f, Takes takes) {
  ConvProblem& p = f.problem;
  s.value("--in-channels", "N", f.in_channels, "Of x");
  s.value("--out-channels", "N", f.out_channels, "Of y");
  s.axes("--size", f.size, "Of x, without its batch and channels");
  s.axes("--kernel", f.kernel, "One size for each of x's");
  s.toggle("--transposed", p.transposed, "Each position of x becomes a patch of y");
  s.toggle("--channels-last", p.channels_last, "x and y have their channels innermost");
  s.toggle("--with-bias", p.bias, "Add a bias, which is random unless --bias gives it");
  s.toggle("--gradients", p.gradients, "Also compute dx, dweight and, with a bias, dbias");
  s.value("--x", "FILE[:TENSOR]", f.x, "[batch,in,size...], or [batch,size...,in]");
  s.value("--weight", "FILE[:TENSOR]", f.weight,
          "[out,in,kernel...], or transposed [in,out,kernel...]");
  s.value("--dy", "FILE[:TENSOR]", f.dy, "The gradient of y. Implies --gradients");
  s.axes("--conv-stride", p.stride, "Must be the kernel");
  s.axes("--padding", p.padding, "Must be 0");
  s.axes("--dilation", p.dilation, "Must be 1");
  s.value("--groups", "N", p.groups, "Must be 1");
  if (takes != Takes::bench_flags) return;
  s.toggle("--all-forms", f.all_forms,
           "Time it plain and transposed, with channels first and last");
}

// Returns whether a flag of a convolution is given. Those of a GEMM would then have no effect.
bool chooses_conv(const CLI::App& app) {
  const auto given = app.get_options([](const CLI::Option* x) { return x->count() > 0; });
  const auto own = [](const CLI::Option* x) { return x->get_group() == kConvHeading; };
  const auto chosen = std::ranges::find_if(given, own);
  if (chosen == given.end()) return false;
  const auto shared = [](std::string_view x) { return std::ranges::count(kSharedWithConv, x) > 0; };
  for (const CLI::Option* flag : given) {
    if (own(flag) || shared(flag->get_name()) || shared(flag->get_group())) continue;
    reject("{} applies to a GEMM, but {} makes this a convolution. Leave one of them out.",
           flag->get_name(), (*chosen)->get_name());
  }
  return true;
}

void add_schedule(Section s, Schedule& schedule) {
  s.value("--tile", "MxNxK", schedule.tile, "What one block takes at a time");
  s.value("--stages", "N", schedule.stages, "Tiles of A and B in shared memory");
  s.custom("--cluster", "N|Nx1|1xN", "Blocks that share a load; Nx1 lies along M and 1xN along N",
           [&schedule](const std::string& text) { parse_cluster("--cluster", text, schedule); });
  s.value("--split-k", "N", schedule.split_k, "Blocks that share one tile's K");
  s.toggle("--tma,!--no-tma", schedule.tma, "Load and store with the Tensor Memory Accelerator");
  s.toggle("--persistent,!--no-persistent", schedule.persistent, "Blocks loop over tiles");
  s.toggle("--swap,!--no-swap", schedule.swap, "B takes the tensor core's 64-row side");
  s.toggle("--device-maps,!--no-device-maps", schedule.device_maps,
           "The kernel builds its tensor maps");
}

void add_options(Section s, Options& options) {
  s.toggle("--static-weights,!--no-static-weights", options.static_weights,
           "B may be read before the previous kernel ends");
  s.toggle("--dependent-launch,!--no-dependent-launch", options.dependent_launch,
           "Start while the previous kernel drains (default)");
  s.toggle("--batch-invariant", options.batch_invariant,
           "A row's bits depend neither on M nor on other rows");
  s.value("--max-sms", "N", options.max_sms, "The most multiprocessors to occupy on a GPU");
  s.value("--threads", "N", options.max_threads, "The most threads to use on a CPU");
}

void add_run(Section s, Flags& f) {
  s.toggle("--check", f.check, "Compare every element with an FP64 reference");
  s.value("--out", "FILE", f.out,
          "Write the result to a safetensors file: d and scale_d, or y and the gradients");
}

void add_bench(Section s, Flags& f) {
  CLI::Option* sweep = s.value("--sweep", "[N]", f.sweep, "Time the planner's best N schedules")
                           ->expected(0, 1)
                           ->default_str("16");
  s.toggle("--host", f.host, "Time the host's share: launching, compiling and loading")
      ->excludes(sweep);
}

void add_model(Section s, DeployFlags& f) {
  s.value("--model", "PATH", f.model, "A Hugging Face config.json, or its folder");
  s.value("--tp", "N", f.serving.tp, "Ranks of tensor parallelism");
  s.value("--ep", "N", f.serving.ep, "Groups of ranks that divide the experts");
  s.value("--max-tokens", "N", f.serving.max_tokens, "The most tokens in a step. Default: 16384");
  s.toggle("--biases,!--no-biases", f.serving.biases, "All layers have a bias, or none has");
  s.toggle("--swiglu", f.serving.swiglu, "Fuse silu(gate) * up into the layer before it");
}

void add_deploy(Section s, DeployFlags& f, Takes takes) {
  s.value("--manifest", "FILE", f.manifest, "A list of problems, in place of one");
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

// Refuses the flags that a model or a manifest would leave without effect.
void settle_source(const CLI::App& app, Flags& f) {
  if (f.deploy.model && f.deploy.manifest)
    reject("--model and --manifest are both given. Pass one.");
  for (const CLI::Option* flag :
       app.get_options([](const CLI::Option* x) { return x->count() > 0; })) {
    const auto among = [flag](const auto& list) {
      return std::ranges::count(list, flag->get_name()) +
                 std::ranges::count(list, flag->get_group()) >
             0;
    };
    if (!f.deploy.model && flag->get_group() == kModelHeading) {
      reject("{} applies to a model. Add --model, or leave it out.", flag->get_name());
    }
    const bool times_at = flag->get_name() == "--m" && f.command->takes == Takes::tune_flags;
    if (among(kSharedWithManifest) || times_at) continue;
    if (f.deploy.manifest)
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
  f.context.target = f.targets.front().name;
  f.context.sms = f.targets.front().sms;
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
  const bool deploys =
      command.takes == Takes::precompile_flags || command.takes == Takes::tune_flags;
  app.callback([&f, &command, &app, deploys] {
    f.command = &command;
    if (deploys) settle_source(app, f);
    f.conv.chosen = chooses_conv(app);
  });
  add_common({app, "Options"}, f);
  if (command.takes == Takes::cache_action) add_cache_action(app, f);
  if (command.takes == Takes::nothing || command.takes == Takes::cache_action) return;
  if (command.takes == Takes::run_flags) add_run({app, "Options"}, f);
  if (command.takes == Takes::bench_flags) add_bench({app, "Timing a GEMM"}, f);
  if (deploys) add_deploy({app, "Options"}, f.deploy, command.takes);
  if (deploys) add_model({app, kModelHeading}, f.deploy);
  add_problem({app, "Problem: D[m,n] = alpha * A[m,k] * B[n,k]^T + beta * C + bias"}, f);
  add_epilogue({app, "Epilogue"}, f);
  add_layouts({app, "Layouts"}, f.problem);
  add_forms({app, "Many products"}, f);
  add_files({app, "Operands, from safetensors files or sharded checkpoints"}, f);
  if (command.takes != Takes::problem && command.takes != Takes::tune_flags) {
    add_conv({app, kConvHeading}, f.conv, command.takes);
  }
  add_schedule({app, "Schedule"}, f.options.schedule);
  add_options({app, "Launch"}, f.options);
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
