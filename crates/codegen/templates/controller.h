{% let name = labels.prefix.as_str() -%}
{% let upper = labels.prefix.to_uppercase() -%}
/* {{ GENERATED_MARKER }} {{ env!("CARGO_PKG_VERSION") }}, from the controller `{{ labels.title }}`. Export it again to change it.
 *
 * Call {{ name }}_reset once, and then {{ name }}_step {{ labels.describe_rate() }}. */
#ifndef {{ upper }}_TRIMTAB_H
#define {{ upper }}_TRIMTAB_H

/* A hash of the code, which identifies this export. */
#define {{ upper }}_EDITION {{ code_hash }}u

#ifdef __cplusplus
extern "C" {
#endif
{% if let Some(period) = labels.format_period_literal() %}
/* The time between steps, in seconds. */
#define {{ upper }}_PERIOD {{ period }}f
{% endif %}
/* The raw measurements, in the order of y. Give NaN for a reading that is lost. */
enum {
{%- for entry in labels.measurements %}
    {{ upper }}_Y_{{ entry.identifier }} = {{ loop.index0 }}, /* {{ entry.comment }} */
{%- endfor %}
    {{ upper }}_Y_COUNT = {{ labels.measurements.len() }}
};

/* The commands, in the order of u. They are always within these limits. */
enum {
{%- for entry in labels.inputs %}
    {{ upper }}_U_{{ entry.identifier }} = {{ loop.index0 }}, /* {{ entry.comment }} */
{%- endfor %}
    {{ upper }}_U_COUNT = {{ labels.inputs.len() }}
};

/* A step returns 0, or a sum of these. */
enum {
    {{ upper }}_LOST_READING = 1,      /* A prediction replaced a missing or implausible reading. */
    {{ upper }}_SATURATED = 2,         /* A command exceeded an actuator limit. */
    {{ upper }}_ESTIMATE_AT_BOUND = 4, /* The plant may be outside the declared ranges. */
    {{ upper }}_FALLBACK = 8           /* u is the trim input, which does not stabilise the plant. */
};

/* The first {{ listing.state_count }} numbers are the controller's state, and the rest is working memory. */
typedef struct {{ name }}_state {
    float memory[{{ listing.register_count }}];
} {{ name }}_state;

/* Restores the initial state. */
void {{ name }}_reset({{ name }}_state *state);

/* Computes the commands u from the measurements y, and returns the status. */
int {{ name }}_step({{ name }}_state *state, const float *y, float *u);

/* Replays recorded steps, and leaves the state reset. Returns 0 if every bit is as Trimtab computed it,
 * -1 if the compiler fuses multiplications with additions (use -ffp-contract=off), or else the number of the
 * first step that differs. */
int {{ name }}_self_test({{ name }}_state *state);

#ifdef __cplusplus
}
#endif

#endif
