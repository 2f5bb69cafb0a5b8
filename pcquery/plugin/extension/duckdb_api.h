/* The few parts of DuckDB's C API that the relay uses.
 *
 * DuckDB hands an extension a table of functions. That of version 1.2.0 is stable, so a function is known by
 * its place there, and building needs no header from DuckDB. */
#ifndef PCQUERY_DUCKDB_API_H
#define PCQUERY_DUCKDB_API_H

#include <stdbool.h>
#include <stdint.h>

#define API_VERSION "v1.2.0"

typedef void *Handle; /* This stands for each of DuckDB's opaque pointers. */
typedef struct { uint64_t counts[3]; void *pointers[3]; } Result;
typedef struct { uint64_t words[2]; } Text;
typedef void (*ScalarFunction)(Handle info, Handle input, Handle output);

typedef struct {
    void (*set_error)(Handle info, const char *error);
    Handle *(*get_database)(Handle info);
    const void *(*get_api)(Handle info, const char *version);
} Access;

enum { SUCCESS = 0 };
enum { TYPE_VARCHAR = 17 };
enum { TASK_NOT_READY = 1, TASK_ERROR = 2, NO_TASK_AVAILABLE = 3 };

/* Each line has a function's place in the table, what it returns, its name and its parameters. */
#define API_FUNCTIONS(X) \
    X(3, int, connect, (Handle, Handle *)) \
    X(4, void, interrupt, (Handle)) \
    X(6, void, disconnect, (Handle *)) \
    X(7, const char *, library_version, (void)) \
    X(14, void, destroy_result, (Result *)) \
    X(16, int, column_type, (Result *, uint64_t)) \
    X(19, uint64_t, column_count, (Result *)) \
    X(21, const char *, result_error, (Result *)) \
    X(28, uint32_t, string_t_length, (Text)) \
    X(29, const char *, string_t_data, (Text *)) \
    X(46, int, prepare, (Handle, const char *, Handle *)) \
    X(47, void, destroy_prepare, (Handle *)) \
    X(48, const char *, prepare_error, (Handle)) \
    X(85, int, pending_prepared, (Handle, Handle *)) \
    X(86, void, destroy_pending, (Handle *)) \
    X(87, const char *, pending_error, (Handle)) \
    X(88, int, pending_execute_task, (Handle)) \
    X(90, int, execute_pending, (Handle, Result *)) \
    X(156, Handle, create_logical_type, (int)) \
    X(184, void, destroy_logical_type, (Handle *)) \
    X(187, void, destroy_data_chunk, (Handle *)) \
    X(190, Handle, data_chunk_get_vector, (Handle, uint64_t)) \
    X(191, uint64_t, data_chunk_get_size, (Handle)) \
    X(194, void *, vector_get_data, (Handle)) \
    X(195, uint64_t *, vector_get_validity, (Handle)) \
    X(198, void, vector_assign_string_element_len, (Handle, uint64_t, const char *, uint64_t)) \
    X(209, Handle, create_scalar_function, (void)) \
    X(210, void, destroy_scalar_function, (Handle *)) \
    X(211, void, scalar_function_set_name, (Handle, const char *)) \
    X(214, void, scalar_function_set_volatile, (Handle)) \
    X(215, void, scalar_function_add_parameter, (Handle, Handle)) \
    X(216, void, scalar_function_set_return_type, (Handle, Handle)) \
    X(217, void, scalar_function_set_extra_info, (Handle, void *, void (*)(void *))) \
    X(218, void, scalar_function_set_function, (Handle, ScalarFunction)) \
    X(219, int, register_scalar_function, (Handle, Handle)) \
    X(220, void *, scalar_function_get_extra_info, (Handle)) \
    X(306, Handle, fetch_chunk, (Result))

#define AS_MEMBER(place, type, name, parameters) type(*name) parameters;
typedef struct { API_FUNCTIONS(AS_MEMBER) } Api;

static inline void read_api(Api *api, const void *table) {
    void (*const *functions)(void) = table;
#define AS_ASSIGNMENT(place, type, name, parameters) api->name = (type(*) parameters)functions[place];
    API_FUNCTIONS(AS_ASSIGNMENT)
}

/* A handle of a database that does not keep it open, and may be used only while DuckDB calls one of our
 * functions. The API has none, and with an ordinary handle the file would stay locked after the host has
 * closed it. Worse, the host could open it a second time, and the two would overwrite each other.
 *
 * This is the one thing that the API does not promise. In DuckDB 1 and 2, a handle points to a shared_ptr of
 * an object that is a shared_ptr of the database. Connecting only follows these two pointers, so copies that
 * own nothing will do. `pcquery extension` tries this in a process of its own. */
typedef struct { void *object, *owner; } SharedPointer;
typedef struct { SharedPointer handle, database; } WeakDatabase;

static inline bool is_known_version(const char *version) {
    return version[0] == 'v' && (version[1] == '1' || version[1] == '2') && version[2] == '.';
}

static inline void weaken(WeakDatabase *weak, Handle database) {
    const SharedPointer *held = ((const SharedPointer *)database)->object;
    weak->database = (SharedPointer){.object = held->object};
    weak->handle = (SharedPointer){.object = &weak->database};
}

#endif
