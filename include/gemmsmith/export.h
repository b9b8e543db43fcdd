#pragma once

#define GEMMSMITH_EXPORT __attribute__((visibility("default")))
