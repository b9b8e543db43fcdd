// The part of fmt that is no template of the caller's types, compiled once. Distributions ship it
// only as a shared library, which could clash with a host program's copy.
#include <fmt/format.h>

#ifndef FMT_HEADER_ONLY
// Inline, as in fmt's header-only mode, so that code built that way can be linked with this.
#undef FMT_FUNC
#define FMT_FUNC __attribute__((used)) inline
#include <fmt/format-inl.h>

FMT_BEGIN_NAMESPACE
namespace detail {

template dragonbox::decimal_fp<float> dragonbox::to_decimal(float) noexcept;
template dragonbox::decimal_fp<double> dragonbox::to_decimal(double) noexcept;
template thousands_sep_result<char> thousands_sep_impl(locale_ref);
template char decimal_point_impl(locale_ref);
#if FMT_VERSION < 110000
template void vformat_to(buffer<char>&, string_view, format_args, locale_ref);
#endif

}  // namespace detail
FMT_END_NAMESPACE
#endif
