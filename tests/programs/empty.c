/* Compiled with one header forced in. ISO C forbids a unit that declares nothing. */
int main(void) { return 0; }
