#include <math.h>

#include "controller/report/extract.h"

/* Of all probes together. A number takes up to 13 bytes. */
#define NUMBERS_MAX 100000

/* Of a metric that is bad one way, the worst; of any other, the furthest from the last kept. */
static double number_weight(const char *metric, double number, double last)
{
    if (g_str_equal(metric, "success"))
        return -number;
    return g_str_equal(metric, "rate") || g_str_equal(metric, "value") ? fabs(number - last)
                                                                       : number;
}

static json_t *column_thin(const char *metric, const json_t *column, size_t stride)
{
    json_t *thin = json_array();
    double last = json_number_value(json_array_get(column, 0));
    for (size_t first = 0; first < json_array_size(column); first += stride) {
        json_t *kept = json_null();
        double heaviest = -INFINITY;
        for (size_t i = first; i < first + stride; i++) {
            json_t *number = json_array_get(column, i);
            double weight = number_weight(metric, json_number_value(number), last);
            if (json_is_number(number) && weight > heaviest) {
                kept = number;
                heaviest = weight;
            }
        }
        last = json_is_number(kept) ? json_number_value(kept) : last;
        json_array_append(thin, kept);
    }
    return thin;
}

json_t *series_thin(const json_t *series)
{
    const char *name = NULL, *metric = NULL;
    json_t *probe = NULL, *column = NULL, *all = json_object();
    json_object_foreach ((json_t *)series, name, probe) {
        size_t numbers = 0;
        json_object_foreach (probe, metric, column)
            numbers += json_array_size(column);
        size_t stride = numbers * json_object_size(series) / NUMBERS_MAX + 1;
        json_t *thin = json_object();
        json_object_foreach (probe, metric, column)
            json_object_set_new(thin, metric,
                                json_is_array(column) ? column_thin(metric, column, stride)
                                                      : json_incref(column));
        json_object_set_new(all, name, thin);
    }
    return all;
}
