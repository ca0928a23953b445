#!/usr/bin/python3 -B
"""vim edits a file in raw mode, runs a filter, follows a resize and saves."""

from person import finish, see, start

vim = start("sh", "-c", """
    printf 'pear\\napple\\n' >fruit
    vim -u NONE -i NONE -N fruit && echo "saved=$(paste -s -d , fruit) files=$(ls -A)."
""")
vim.expect("apple")
vim.send("ocherry\x1b:%!sort\r")
vim.send(":autocmd VimResized * call append('$', &lines . 'x' . &columns) | wq\r")
vim.send(":echo 6 * 7 . 'set'\r")
vim.expect("42set")
vim.setwinsize(40, 100)
see(vim, "result", r"(saved=.* files=.*)\.\r")
finish(vim)
