#include <linux/magic.h>
#include <sys/vfs.h>

#include "common/cgroup.h"
#include "tests/unit/common/support.h"

TEST(finds_the_hierarchy_if_it_is_mounted)
{
    g_autofree char *mounts = NULL;
    assert_true(g_file_get_contents("/proc/self/mounts", &mounts, NULL, NULL));
    if (!strstr(mounts, " cgroup2 "))
        skip();
    g_autofree char *root = cgroup_root(NULL);
    struct statfs status;
    assert_non_null(root);
    assert_int_equal(statfs(root, &status), 0);
    assert_int_equal(status.f_type, CGROUP2_SUPER_MAGIC);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(finds_the_hierarchy_if_it_is_mounted)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
