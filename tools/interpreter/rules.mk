# Contexts are a part of runsbx-inside, with the interpreters' programs embedded. The servers read
# their frames.

FRAME_SOURCES := tools/interpreter/frame.c tools/interpreter/language.c

$(LIBEXEC)/runsbx-inside: $(patsubst %.c,$(BUILD)/obj/inside/%.o,$(wildcard tools/interpreter/*.c)) \
	$(BUILD)/obj/tools/interpreter/sources.o
$(BUILD)/obj/tools/interpreter/sources.o: \
	$(addprefix tools/interpreter/,javascript.js bash.sh r.R) \
	$(wildcard tools/interpreter/python/*.py)
