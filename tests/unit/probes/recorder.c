#include "tests/unit/probes/recorder.h"

static void on_start(void *context, uint64_t serial, Instant planned)
{
    Recorder *recorder = context;
    assert_int_equal(serial, recorder->starts->len);
    g_array_append_val(recorder->starts, planned);
}

static void on_sample(void *context, const Sample *sample)
{
    Recorder *recorder = context;
    assert_true(sample->serial < recorder->starts->len);
    assert_int_equal(sample->start, g_array_index(recorder->starts, Instant, sample->serial));
    Sample copy = *sample;
    copy.detail = g_intern_string(sample->detail);
    g_array_append_val(recorder->samples, copy);
}

Recorder *recorder_new(Loop *loop, const ProbeSpec *spec)
{
    Recorder *recorder = g_new0(Recorder, 1);
    recorder->loop = loop;
    recorder->starts = g_array_new(false, false, sizeof(Instant));
    recorder->samples = g_array_new(false, false, sizeof(Sample));
    recorder->probe = probe_new(loop, spec, &(ProbeHandlers){on_start, on_sample}, recorder, NULL);
    assert_non_null(recorder->probe);
    recorder->first = clock_now();
    probe_start(recorder->probe, recorder->first);
    return recorder;
}

void recorder_free(Recorder *recorder)
{
    probe_free(recorder->probe);
    g_array_unref(recorder->starts);
    g_array_unref(recorder->samples);
    g_free(recorder);
}

Sample recorder_await(Recorder *recorder, unsigned index)
{
    while (recorder->samples->len <= index) {
        assert_true(clock_now() - recorder->first < MINUTE);
        event_base_loop(recorder->loop, EVLOOP_ONCE);
    }
    return g_array_index(recorder->samples, Sample, index);
}
