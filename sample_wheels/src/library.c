/* A DLL with one function, named by -DEXPORTED. With -DIMPORTED it calls into another DLL. */

#ifdef IMPORTED
int imported(void) __asm__(IMPORTED);
#else
static int imported(void) { return 42; }
#endif

int exported(void) __asm__(EXPORTED);
int exported(void) { return imported(); }
