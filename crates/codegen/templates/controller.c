{% let name = labels.prefix.as_str() -%}
{% let upper = labels.prefix.to_uppercase() -%}
/* {{ GENERATED_MARKER }} {{ env!("CARGO_PKG_VERSION") }}. See {{ name }}.h. */

/* Each operation must round once, to single precision, and a NaN must stay one. */
#if defined(__clang__)
#if defined(__FAST_MATH__) || __FINITE_MATH_ONLY__
#error "compile this file with -fno-fast-math"
#endif
#pragma STDC FP_CONTRACT OFF
#elif defined(__GNUC__)
#pragma GCC optimize("no-fast-math", "fp-contract=off", "no-trapping-math", "no-tree-loop-distribute-patterns")
#elif defined(_MSC_VER)
#pragma float_control(precise, on)
#pragma fp_contract(off)
#else
#pragma STDC FP_CONTRACT OFF
#endif

#include "{{ name }}.h"

#if {{ upper }}_EDITION != {{ code_hash }}u
#error "{{ name }}.h is from another export"
#endif

#include <float.h>
#include <stdint.h>

#if FLT_MANT_DIG != 24 || FLT_EVAL_METHOD == 1 || FLT_EVAL_METHOD == 2
#error "this file needs IEEE 754 arithmetic in single precision"
#endif

#if defined(__GNUC__)
#define INLINE static inline __attribute__((always_inline, unused))
#define NOINLINE __attribute__((noinline))
#define RESTRICT __restrict
#define UNROLL _Pragma("GCC unroll 64")
#else
#define INLINE static inline
#define NOINLINE
#define RESTRICT
#define UNROLL
#endif

/* The processor's vectors, if it has any, and the number of a layer's outputs that are accumulated together. */
#if defined(__GNUC__) && (defined(__SSE2__) || defined(__aarch64__))
#define VECTOR(bytes) __attribute__((vector_size(bytes), aligned(4), may_alias))
#else
#define VECTOR(bytes)
#endif
#if defined(__AVX512F__)
#define WIDE 64
typedef float wide VECTOR(64);
#elif defined(__AVX__)
#define WIDE 64
typedef float wide VECTOR(32);
#elif defined(__SSE2__) || defined(__aarch64__)
#define WIDE 32
typedef float wide VECTOR(16);
#else
#define WIDE 16
typedef float wide;
#endif
typedef float quad VECTOR(16);
#define LANES(type) (int32_t)(sizeof(type) / sizeof(float))

typedef union {
    float number;
    uint32_t bits;
} word;

INLINE uint32_t to_bits(float a) {
    word value;
    value.number = a;
    return value.bits;
}

INLINE float from_bits(uint32_t bits) {
    word value;
    value.bits = bits;
    return value.number;
}

INLINE float magnitude(float a) {
#if defined(__GNUC__)
    return __builtin_fabsf(a);
#else
    return from_bits(to_bits(a) & 0x7fffffffu);
#endif
}

INLINE float round_down(float a) {
    if (!(magnitude(a) < 8388608.0f)) return a;
    const float truncated = (float)(int32_t)a;
    return truncated == a ? a : truncated > a ? truncated - 1.0f : truncated;
}

INLINE float power_of_two(float a) { return from_bits(to_bits(a + 8388735.0f) << 23); }

INLINE float binary_exponent(float a) { return (float)((int32_t)(to_bits(a) >> 23) - 127); }

/* Correctly rounded, and without the C library. */
INLINE float square_root(float a) {
#if defined(__GNUC__) && defined(__aarch64__)
    __asm__("fsqrt %s0, %s0" : "+w"(a));
#elif defined(__GNUC__) && defined(__ARM_FP) && (__ARM_FP & 4)
    __asm__("vsqrt.f32 %0, %0" : "+t"(a));
#elif defined(__GNUC__) && defined(__AVX__)
    __asm__("vsqrtss %0, %0, %0" : "+x"(a));
#elif defined(__GNUC__) && defined(__SSE__)
    __asm__("sqrtss %0, %0" : "+x"(a));
#else
    if (a < 0.0f) return from_bits(0x7fc00000u);
    if (!(a > 0.0f && a <= FLT_MAX)) return a;
    const int is_tiny = a < FLT_MIN;
    const uint32_t bits = to_bits(is_tiny ? a * 16777216.0f : a), biased = (bits >> 23) + 127;
    uint32_t rest = ((bits & 0x7fffffu) | 0x800000u) << (1 + (biased & 1)), root = 0;
    /* Digit by digit, with one extra digit for rounding. A tie cannot occur. */
    for (uint32_t digit = 0x1000000u; digit > 0; digit >>= 1, rest <<= 1) {
        if (2 * root + digit <= rest) {
            rest -= 2 * root + digit;
            root += digit;
        }
    }
    a = from_bits(((root + 1) >> 1) + ((biased / 2 - (is_tiny ? 13 : 1)) << 23));
#endif
    return a;
}

/* Zeros and NaNs count as 0, since processors differ in the bits of a NaN. */
NOINLINE static void add_to_checksum(uint32_t *checksum, const float *values, int32_t count) {
    for (int32_t i = 0; i < count; i++) {
        const uint32_t bits = magnitude(values[i]) > 0.0f ? to_bits(values[i]) : 0;
        *checksum = ((*checksum << 5 | *checksum >> 27) ^ bits) * 16777619u;
    }
}

{{ helper_definitions }}{{ listing.code }}

void {{ name }}_reset({{ name }}_state *state) {
    for (int32_t i = 0; i < {{ listing.state_count }}; i++) state->memory[i] = INITIAL[i];
}

static int compute_commands(float *m, const float *y, float *u, uint32_t *checksum) {
    for (int32_t i = 0; i < {{ upper }}_Y_COUNT; i++) m[{{ listing.state_count }} + i] = y[i];
    advance(m, checksum);
{%- for register in listing.u_registers %}
    u[{{ loop.index0 }}] = m[{{ register }}];
{%- endfor %}
    return (int)m[{{ listing.status_register }}];
}

int {{ name }}_step({{ name }}_state *state, const float *y, float *u) { return compute_commands(state->memory, y, u, 0); }

/* For each step: the bits of y and of u, the status, and a checksum of each layer's outputs and of the state. */
{{ self_test.format_table(Language::C) }}

/* The square of 1 + 2^-12 rounds to 1 + 2^-11, unless it is fused with the addition. */
static int is_contraction_enabled(void) {
    volatile float factor = 1.000244140625f, term = -1.00048828125f;
    return factor * factor + term != 0.0f;
}

int {{ name }}_self_test({{ name }}_state *state) {
    const uint32_t *row = RECORDED;
    float *y = state->memory + {{ listing.state_count }}, u[{{ upper }}_U_COUNT];
    int result = is_contraction_enabled() ? -1 : 0;
    {{ name }}_reset(state);
    for (int step = 1; step <= {{ self_test.step_count() }} && result == 0; step++) {
        uint32_t checksum = 0;
        for (int32_t i = 0; i < {{ upper }}_Y_COUNT; i++) y[i] = from_bits(*row++);
        const int status = compute_commands(state->memory, y, u, &checksum);
        add_to_checksum(&checksum, state->memory, {{ listing.state_count }});
        for (int32_t i = 0; i < {{ upper }}_U_COUNT; i++) {
            if (to_bits(u[i]) != *row++) result = step;
        }
        if ((uint32_t)status != row[0] || checksum != row[1]) result = step;
        row += 2;
    }
    {{ name }}_reset(state);
    return result;
}
