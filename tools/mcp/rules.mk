# runsbx-mcp: the Model Context Protocol on standard input and output, with jansson.

MCP := $(LIBEXEC)/runsbx-mcp
MCP_SOURCES := $(wildcard tools/mcp/*.c tools/agent/*.c) $(FRAME_SOURCES)
HELPERS += $(MCP)

$(MCP): $(call objects,$(MCP_SOURCES)) $(BUILD)/libtools.a $(LIBRARY)
	@mkdir -p $(@D)
	$(CC) $(SANITIZER) $(ALL_LDFLAGS) -o $@ $^ -ljansson -lnettle -pthread
