/* What a part of a program does with the copy of the library that it was linked to. */
struct part {
  void (*init)(void);
  int (*my_pe)(void);
  void (*round)(int round);
  void (*finalize)(void);
};
