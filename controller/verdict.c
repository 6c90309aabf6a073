#include "controller/verdict.h"

static const struct {
    const char *name;
    int rank;
} verdicts[] = {
    [VERDICT_PASSED] = {"passed", 0},   [VERDICT_INCONCLUSIVE] = {"inconclusive", 1},
    [VERDICT_FAILED] = {"failed", 2},   [VERDICT_ABORTED] = {"aborted", 3},
    [VERDICT_REFUSED] = {"refused", 4}, [VERDICT_INVALID] = {"invalid", 5},
    [VERDICT_ERROR] = {"error", 6},
};

const char *verdict_name(Verdict verdict)
{
    return verdicts[verdict].name;
}

Verdict verdict_of_error(const GError *error)
{
    switch (error_code(error)) {
    case ERROR_INVALID:
        return VERDICT_INVALID;
    case ERROR_REFUSED:
        return VERDICT_REFUSED;
    default:
        return VERDICT_ERROR;
    }
}

ErrorCode verdict_error_code(Verdict verdict)
{
    if (verdict == VERDICT_INVALID)
        return ERROR_INVALID;
    return verdict == VERDICT_REFUSED ? ERROR_REFUSED : ERROR_FAILED;
}

bool verdict_outranks(Verdict verdict, Verdict other)
{
    return verdicts[verdict].rank > verdicts[other].rank;
}
