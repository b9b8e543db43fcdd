// The whole C++ API. The C ABI is in gemmsmith.h.
#pragma once

#include "gemmsmith/cache.h"
#include "gemmsmith/cards.h"
#include "gemmsmith/chain.h"
#include "gemmsmith/context.h"
#include "gemmsmith/conv.h"
#include "gemmsmith/error.h"
#include "gemmsmith/fnuz.h"
#include "gemmsmith/gemm.h"
#include "gemmsmith/manifest.h"
#include "gemmsmith/moe.h"
#include "gemmsmith/norm.h"
#include "gemmsmith/operation.h"
#include "gemmsmith/problem.h"
#include "gemmsmith/quantizer.h"
#include "gemmsmith/schedule.h"
#include "gemmsmith/weights.h"
