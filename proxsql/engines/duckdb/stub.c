/* The loadable stub: DuckDB calls it on LOAD, and it forwards the call to the callback that Python has set. */
#include <stdbool.h>

#ifdef _WIN32
#define EXPORT __declspec(dllexport)
#else
#define EXPORT __attribute__((visibility("default")))
#endif

struct access {
    void (*set_error)(void *info, const char *message);
};

EXPORT bool (*proxsql_callback)(void *info, struct access *access);

EXPORT bool proxsql_init_c_api(void *info, struct access *access) {
    if (proxsql_callback) {
        return proxsql_callback(info, access);
    }
    access->set_error(info, "load proxsql from Python, with proxsql.connect()");
    return false;
}
