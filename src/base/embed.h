#pragma once

/* Defines `name` as the text of a file in the source tree. Makefile.am must list the dependency. */
#define EMBED(name, path)                                                                                    \
    __asm__(".pushsection .rodata\n" #name ": .incbin \"" path "\"\n.byte 0\n.popsection");                  \
    extern const char name[] __attribute__((visibility("hidden")))
