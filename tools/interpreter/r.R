# The interpreter of an R context, for R 3.5 and later. See interpreter.h.
#
# Its names are found in base R before the global environment, where cells may redefine anything.
local(envir = new.env(parent = baseenv()), {
  MAX_TABLE_ROWS <- 60
  PLOT <- list(width = 840, height = 600, res = 120)

  plots <- file.path(tempdir(), "plots")
  plot_devices <- integer()

  # The pipes are opened anew each time, since a cell may close all connections.
  send <- function(end, parts = list()) {
    events <- file("/dev/fd/241", "wb", raw = TRUE)
    on.exit(close(events))
    parts[[end]] <- raw()
    flush(stdout())
    for (kind in names(parts)) {
      data <- parts[[kind]]
      if (!is.raw(data)) data <- charToRaw(paste(data, collapse = "\n"))
      writeBin(c(charToRaw(sprintf("%s %d\n", kind, length(data))), data), events)
    }
  }

  receive <- function() {
    cells <- file("/dev/fd/240", "rb", raw = TRUE)
    on.exit(close(cells))
    variables <- character()
    repeat {
      header <- strsplit(readLines(cells, 1), " ")
      if (!length(header)) return(NULL)
      text <- rawToChar(readBin(cells, "raw", as.integer(header[[1]][2])))
      if (header[[1]][1] == "code") return(list(source = text, variables = variables))
      variables[sub("=.*", "", text)] <- sub("^[^=]*=", "", text)
    }
  }

  open_plot <- function(...) {
    dir.create(plots, showWarnings = FALSE, recursive = TRUE)
    name <- sprintf("%04d-%%04d.png", length(plot_devices))
    do.call(grDevices::png, c(file.path(plots, name), PLOT))
    plot_devices <<- c(plot_devices, grDevices::dev.cur())
  }

  show_plots <- function() {
    for (device in intersect(plot_devices, grDevices::dev.list())) grDevices::dev.off(device)
    plot_devices <<- integer()
    for (name in list.files(plots, full.names = TRUE)) {
      send("display", list(text = "<plot>", png = readBin(name, "raw", file.size(name))))
      unlink(name)
    }
  }

  html_of_table <- function(table) {
    row <- function(tag, texts) {
      texts <- gsub("<", "&lt;", gsub("&", "&amp;", trimws(texts)))
      paste0("<tr>", paste0("<", tag, ">", texts, "</", tag, ">", collapse = ""), "</tr>")
    }
    shown <- as.matrix(format(utils::head(table, MAX_TABLE_ROWS)))
    body <- vapply(seq_len(nrow(shown)),
                   function(i) row("td", c(rownames(shown)[i], shown[i, ])), "")
    c("<table>", row("th", c("", colnames(shown))), body, "</table>",
      if (nrow(table) > nrow(shown)) sprintf("<p>%d rows</p>", nrow(table)))
  }

  # From the global environment, so that the methods that cells define are found.
  print_value <- function(value) eval(quote(base::print(value)), list(value = value), globalenv())

  forms_of <- function(value) {
    forms <- list(text = utils::capture.output(invisible(print_value(value))))
    if (is.data.frame(value)) forms$html <- html_of_table(value)
    forms
  }

  # Returns the forms of the last value. Those before it are printed, as at R's prompt.
  evaluate <- function(source) {
    expressions <- parse(text = source, keep.source = FALSE)
    for (i in seq_along(expressions)) {
      result <- withVisible(eval(expressions[[i]], globalenv()))
      if (!result$visible) next
      if (i == length(expressions)) return(forms_of(result$value))
      print_value(result$value)
    }
  }

  CELL_CALL <- quote(eval(expressions[[i]], globalenv()))
  first_line <- function(call) deparse(call, nlines = 1)

  # The calls between the cell's own and the handler's.
  calls_of_cell <- function(calls) {
    start <- max(0, which(vapply(calls, identical, TRUE, CELL_CALL)))
    lines <- if (start) vapply(calls[-seq_len(start)], first_line, "") else character()
    lines[cumsum(grepl("^(\\.handleSimpleError\\(|\\(function \\(e\\))", lines)) == 0]
  }

  tell_warning <- function(warning) {
    if (getOption("warn") %in% 0:1) {
      cat(paste0("Warning: ", conditionMessage(warning), "\n"), file = stderr())
      invokeRestart("muffleWarning")
    }
  }

  run_cell <- function(source) {
    calls <- character()
    fail <- function(name, message) {
      traceback <- c(paste0(name, ": ", message), sprintf("%d: %s", seq_along(calls), calls))
      send("error", list(name = name, message = message, traceback = traceback))
    }
    tryCatch({
      forms <- withCallingHandlers(allowInterrupts(evaluate(source)), warning = tell_warning,
                                   error = function(e) calls <<- calls_of_cell(sys.calls()))
      if (length(forms$text)) send("value", forms)
    },
    error = function(e) fail(sub("^simple", "", class(e)[1]), conditionMessage(e)),
    interrupt = function(e) fail("Interrupt", "the cell was interrupted"))
  }

  set_variables <- function(values) {
    Sys.unsetenv(as.character(names(values)[is.na(values)]))
    if (any(!is.na(values))) do.call(Sys.setenv, as.list(values[!is.na(values)]))
  }

  if (!l10n_info()$`UTF-8`) suppressWarnings(Sys.setlocale("LC_CTYPE", "C.UTF-8"))
  options(device = open_plot)
  suspendInterrupts({
    send("ready")
    while (!is.null(cell <- receive())) {
      # An interrupt that came too late for the last cell is still pending.
      tryCatch(allowInterrupts(Sys.sleep(0)), interrupt = identity)
      before <- vapply(names(cell$variables), Sys.getenv, "", unset = NA_character_)
      set_variables(cell$variables)
      run_cell(cell$source)
      try(show_plots())
      set_variables(before)
      send("done")
    }
  })
})
