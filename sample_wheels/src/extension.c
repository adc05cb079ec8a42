/* A Python extension, _native, whose answer() returns what one imported function gives.
 * -DIMPORTED names that function. The few parts of the stable ABI that it needs are declared here,
 * so that it builds without Python's headers. */

int imported(void) __asm__(IMPORTED);

struct method { const char *name; void *function; int flags; const char *doc; };
struct module { long long head[5]; const char *name, *doc; long long size; struct method *methods; void *rest[4]; };
void *PyModule_Create2(struct module *, int);
void *PyLong_FromLong(long);

enum { METH_NOARGS = 4, PYTHON_ABI_VERSION = 3 };

static void *answer(void *self, void *arguments) { return PyLong_FromLong(imported()); }

static struct method methods[] = {{"answer", answer, METH_NOARGS}, {0}};
static struct module module = {{1}, "_native", 0, -1, methods};

__declspec(dllexport) void *PyInit__native(void) { return PyModule_Create2(&module, PYTHON_ABI_VERSION); }
