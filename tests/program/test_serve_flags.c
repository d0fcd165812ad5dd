/* Where the services would listen, which no test may find out by listening there. */
#include <stdlib.h>

#include "cli/serve.h"
#include "support/expect.h"

static void expect_hosts(const kiln_command *command, const char *host) {
  for (kiln_service service = 0; service < KILN_SERVICE_COUNT; service++)
    assert_string_equal(kiln_service_host(command->defaults, service), host);
}

static void only_tritons_name_opens_the_server_to_other_machines(void **state) {
  (void)state;
  unsetenv("KILN_HOST");
  expect_hosts(&kiln_command_serve, "127.0.0.1");
  expect_hosts(&kiln_command_tritonserver, "0.0.0.0");
  setenv("KILN_HOST", "::1", true);
  expect_hosts(&kiln_command_serve, "::1");
  expect_hosts(&kiln_command_tritonserver, "::1");
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(only_tritons_name_opens_the_server_to_other_machines)};
  return cmocka_run_group_tests(tests, NULL, NULL);
}
