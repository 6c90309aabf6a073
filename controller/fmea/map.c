/* The dependency map: components on the left, and what they call on the right. */
#include "common/text.h"
#include "controller/fmea/ranking.h"
#include "controller/report/markup.h"

#define SIDE_MAX_BOXES 24
#define LABEL_CHARACTERS 20

#define MAP_WIDTH 520
#define BOX_WIDTH 190
#define BOX_HEIGHT 30
#define BOX_PITCH 42

typedef struct {
    char *name;
    EvidenceState worst;
} MapBox;

typedef struct {
    MapBox boxes[SIDE_MAX_BOXES];
    int count;
} MapSide;

typedef struct {
    MapSide callers, callees;
    struct {
        unsigned rows;
        EvidenceState worst;
    } lines[SIDE_MAX_BOXES][SIDE_MAX_BOXES];
    bool partial;
} DependencyMap;

/* Its place, or -1 if there is no more room. */
static int side_take(MapSide *side, const char *name, EvidenceState state)
{
    int place = 0;
    while (place < side->count && !g_str_equal(side->boxes[place].name, name))
        place++;
    if (place == SIDE_MAX_BOXES)
        return -1;
    if (place == side->count)
        side->boxes[side->count++].name = g_strdup(name);
    side->boxes[place].worst = MAX(side->boxes[place].worst, state);
    return place;
}

static void map_join(DependencyMap *map, int caller, const char *name, EvidenceState state)
{
    int callee = side_take(&map->callees, name, state);
    map->partial |= callee < 0;
    if (callee < 0)
        return;
    map->lines[caller][callee].rows++;
    map->lines[caller][callee].worst = MAX(map->lines[caller][callee].worst, state);
}

static void map_take(DependencyMap *map, const Risk *risk)
{
    const Evidence *evidence = risk->evidence;
    int caller = side_take(&map->callers, risk->mode->component ?: "", evidence->state);
    map->partial |= caller < 0;
    if (caller < 0)
        return;
    if (risk->mode->dependency) {
        map_join(map, caller, risk->mode->dependency, evidence->state);
        return;
    }
    PTR_ARRAY_FOREACH (const char, peer, evidence->peers)
        map_join(map, caller, peer, evidence->state);
}

static int box_middle(const MapSide *side, int place, int height)
{
    return height * (2 * place + 1) / (2 * side->count);
}

static void side_draw(const MapSide *side, int left, int height, GString *page)
{
    for (int i = 0; i < side->count; i++) {
        const MapBox *box = &side->boxes[i];
        int middle = box_middle(side, i, height);
        g_autofree char *label = text_abridge(box->name, LABEL_CHARACTERS);
        g_string_append_printf(page, "<g class=\"%s\"><title>", evidence_name(box->worst));
        xml_add(page, box->name);
        g_string_append_printf(page,
                               ": %s</title><rect x=\"%d\" y=\"%d\" width=\"%d\" height=\"%d\" "
                               "rx=\"7\"/><text x=\"%d\" y=\"%d\">",
                               evidence_label(box->worst), left, middle - BOX_HEIGHT / 2, BOX_WIDTH,
                               BOX_HEIGHT, left + BOX_WIDTH / 2, middle);
        xml_add(page, label);
        g_string_append(page, "</text></g>\n");
    }
}

static void line_draw(const DependencyMap *map, int caller, int callee, int height, GString *page)
{
    unsigned rows = map->lines[caller][callee].rows;
    EvidenceState worst = map->lines[caller][callee].worst;
    int from = box_middle(&map->callers, caller, height);
    int to = box_middle(&map->callees, callee, height);
    if (rows)
        g_string_append_printf(page,
                               "<path class=\"%s\" d=\"M%d %dC%d %d %d %d %d %d\">"
                               "<title>%s, at the worst of %u</title></path>\n",
                               evidence_name(worst), BOX_WIDTH + 1, from, MAP_WIDTH / 2, from,
                               MAP_WIDTH / 2, to, MAP_WIDTH - BOX_WIDTH - 1, to,
                               evidence_label(worst), rows);
}

static void side_clear(MapSide *side)
{
    for (int i = 0; i < side->count; i++)
        g_free(side->boxes[i].name);
}

void ranking_add_map(const Ranking *ranking, GString *page)
{
    DependencyMap map = {0};
    ARRAY_FOREACH (const Risk, risk, ranking->risks)
        map_take(&map, risk);
    int height = MAX(map.callers.count, map.callees.count) * BOX_PITCH;
    g_string_append_printf(page,
                           "<svg class=\"fmea-map\" viewBox=\"0 0 %d %d\" role=\"img\" "
                           "aria-label=\"Components, and what each depends on\">\n",
                           MAP_WIDTH, height);
    for (int caller = 0; caller < map.callers.count; caller++)
        for (int callee = 0; callee < map.callees.count; callee++)
            line_draw(&map, caller, callee, height, page);
    side_draw(&map.callers, 1, height, page);
    side_draw(&map.callees, MAP_WIDTH - BOX_WIDTH - 1, height, page);
    g_string_append(page, "</svg>");
    if (map.partial)
        g_string_append(page,
                        "<p class=\"run-small\">Only those of the highest risks are shown.</p>");
    else if (map.callees.count == 0)
        g_string_append(
            page, "<p class=\"run-small\">No row has a dependency, and no experiment a peer.</p>");
    side_clear(&map.callers);
    side_clear(&map.callees);
}
