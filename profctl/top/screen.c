#include "profctl/top/screen.h"

#include <curses.h>
#include <locale.h>
#include <string.h>
#include <unistd.h>

#include "profctl/cli.h"
#include "profctl/describe.h"
#include "profctl/functions.h"
#include "proto/text.h"

#define HEADER_ROWS 5
#define NAME_COLUMN 28
#define ESCAPE_KEY 27
#define ESCAPE_DELAY_MS 50

/* A function by name, which stays good when the tree is replaced. */
struct choice {
    char *name;
    enum frame_kind kind;
};

struct screen {
    SCREEN *terminal;
    struct profile *profile;
    struct profile_summary summary;
    struct calltree *tree;
    GArray *rows;  /* struct function */
    GArray *trail; /* struct choice; the rows are the callers of the last, if there is one */
    struct choice selected; /* has no name while the selection is simply the first row */
    int row, first_row;
    bool by_total, paused, color;
    const char *end_reason;
};

static void clear_choice(void *choice)
{
    g_clear_pointer(&((struct choice *)choice)->name, g_free);
}

static const struct function *row_at(const struct screen *screen, int row)
{
    return &g_array_index(screen->rows, struct function, row);
}

static const struct choice *callee(const struct screen *screen)
{
    guint length = screen->trail->len;
    return length ? &g_array_index(screen->trail, struct choice, length - 1) : NULL;
}

static int page_rows(void)
{
    return MAX(LINES - HEADER_ROWS - 1, 1);
}

static void put(int row, int column, attr_t attributes, const char *text)
{
    attrset(attributes);
    mvaddnstr(row, column, text, (int)text_prefix_length(text, MAX(COLS - column, 0)));
}

static void put_bar(int row, attr_t attributes, const char *text)
{
    mvhline(row, 0, ' ' | attributes, COLS);
    put(row, 0, attributes, text);
}

static void draw_header(const struct screen *screen)
{
    g_autofree char *title = describe_title(screen->profile, NULL);
    g_autofree char *sampling = describe_sampling(screen->profile, &screen->summary);
    g_autofree char *quality = describe_quality(screen->profile, &screen->summary);
    put(0, 0, A_BOLD, title);
    put(1, 0, A_NORMAL, sampling);
    put(2, 0, A_NORMAL, quality);

    const struct profile_info *info = profile_get_info(screen->profile);
    bool by_total = screen->by_total || callee(screen);
    g_autofree char *columns = g_strdup_printf(
        "%7s %7s %10s  %s%s", by_total ? "self" : "*self", by_total ? "*total" : "total",
        info->kind == PROFILE_CPU ? profile_count_unit(info) : "time",
        callee(screen) ? "callers of " : "function", callee(screen) ? callee(screen)->name : "");
    put_bar(HEADER_ROWS - 1, A_BOLD | A_UNDERLINE, columns);
}

static void draw_row(const struct screen *screen, int row)
{
    const struct function *function = row_at(screen, row);
    const struct profile_info *info = profile_get_info(screen->profile);
    double self = function->self[ONLY], total = function->total[ONLY];
    double count = screen->by_total || callee(screen) ? total : self;
    g_autofree char *amount =
        info->kind == PROFILE_CPU ? describe_number(count) : describe_count(info, count);
    g_autofree char *numbers =
        g_strdup_printf("%6.1f%% %6.1f%% %10s", self / screen->summary.total * 100,
                        total / screen->summary.total * 100, amount);
    g_autofree char *name = g_strconcat(function->name, folded_suffix(function->kind), NULL);

    int y = HEADER_ROWS + row - screen->first_row;
    attr_t color = screen->color ? COLOR_PAIR(function->kind) : A_NORMAL;
    put_bar(y, row == screen->row ? A_REVERSE : A_NORMAL, numbers);
    put(y, NAME_COLUMN, row == screen->row ? A_REVERSE : color, name);
}

static void draw(struct screen *screen)
{
    int count = (int)screen->rows->len;
    screen->first_row = MIN(screen->first_row, MAX(count - page_rows(), 0));
    screen->first_row = CLAMP(screen->first_row, screen->row - page_rows() + 1, screen->row);
    erase();
    if (screen->profile)
        draw_header(screen);
    for (int row = screen->first_row; row < MIN(count, screen->first_row + page_rows()); row++)
        draw_row(screen, row);
    if (count == 0)
        put(HEADER_ROWS, 0, A_NORMAL, screen->profile ? "No samples." : "Waiting for samples...");
    if (screen->end_reason || screen->paused)
        put(HEADER_ROWS - 2, 0, A_BOLD, screen->end_reason ? screen->end_reason : "Paused.");
    put_bar(LINES - 1, A_DIM,
            "Enter callers   Left back   s by self   t by total   p pause   q quit");
    refresh();
}

static void list_rows(struct screen *screen)
{
    if (!screen->tree)
        return;
    g_array_unref(screen->rows);
    screen->rows = callee(screen) ? functions_count_callers(screen->tree, callee(screen)->name,
                                                            callee(screen)->kind)
                                  : functions_count(screen->tree);
    functions_sort(screen->rows, screen->by_total || callee(screen));

    screen->row = 0;
    for (int row = 0; screen->selected.name && row < (int)screen->rows->len; row++)
        if (row_at(screen, row)->kind == screen->selected.kind &&
            strcmp(row_at(screen, row)->name, screen->selected.name) == 0)
            screen->row = row;
}

static void select_row(struct screen *screen, int row)
{
    clear_choice(&screen->selected);
    if (screen->rows->len == 0)
        return;
    screen->row = CLAMP(row, 0, (int)screen->rows->len - 1);
    const struct function *function = row_at(screen, screen->row);
    screen->selected = (struct choice){g_strdup(function->name), function->kind};
}

static void open_callers(struct screen *screen)
{
    select_row(screen, screen->row);
    if (!screen->selected.name || screen->selected.kind == FRAME_PROCESS)
        return;
    g_array_append_val(screen->trail, screen->selected);
    screen->selected.name = NULL;
    list_rows(screen);
}

static void go_back(struct screen *screen)
{
    if (!callee(screen))
        return;
    clear_choice(&screen->selected);
    screen->selected = (struct choice){g_strdup(callee(screen)->name), callee(screen)->kind};
    g_array_set_size(screen->trail, screen->trail->len - 1);
    list_rows(screen);
}

/* How many rows a key moves the selection. */
static int key_distance(const struct screen *screen, int key)
{
    switch (key) {
    case KEY_UP:
    case 'k':
        return -1;
    case KEY_DOWN:
    case 'j':
        return 1;
    case KEY_PPAGE:
        return -page_rows();
    case KEY_NPAGE:
        return page_rows();
    case KEY_HOME:
        return -screen->row;
    case KEY_END:
        return (int)screen->rows->len;
    default:
        return 0;
    }
}

static void press(struct screen *screen, int key)
{
    if (key_distance(screen, key)) {
        select_row(screen, screen->row + key_distance(screen, key));
    } else if (key == '\n' || key == KEY_ENTER || key == KEY_RIGHT || key == 'c' || key == 'l') {
        open_callers(screen);
    } else if (key == ESCAPE_KEY || key == KEY_BACKSPACE || key == KEY_LEFT || key == 'h') {
        go_back(screen);
    } else if (key == 's' || key == 't') {
        screen->by_total = key == 't';
        clear_choice(&screen->selected);
        list_rows(screen);
    } else if (key == 'p' || key == ' ') {
        screen->paused = !screen->paused;
    }
}

bool screen_read_keys(struct screen *screen)
{
    for (int key; (key = getch()) != ERR;) {
        if (key == 'q' || key == 'Q')
            return false;
        press(screen, key);
    }
    draw(screen);
    return true;
}

void screen_show(struct screen *screen, struct profile *profile)
{
    if (screen->paused) {
        profile_free(profile);
        return;
    }
    calltree_free(screen->tree);
    profile_free(screen->profile);
    screen->profile = profile;
    screen->summary = profile_summarize(profile);
    screen->tree = calltree_new(profile, NULL, &(struct fold_options){0});
    list_rows(screen);
    draw(screen);
}

void screen_show_end(struct screen *screen, const char *reason)
{
    screen->end_reason = reason;
    draw(screen);
}

static bool start_colors(void)
{
    if (!cli_use_color(stdout) || start_color() == ERR || use_default_colors() == ERR)
        return false;
    init_pair(FRAME_KERNEL, COLOR_CYAN, -1);
    init_pair(FRAME_JIT, COLOR_GREEN, -1);
    init_pair(FRAME_STATE, COLOR_MAGENTA, -1);
    init_pair(FRAME_INCOMPLETE, COLOR_RED, -1);
    return true;
}

struct screen *screen_new(GError **error)
{
    setlocale(LC_CTYPE, "");
    SCREEN *terminal = newterm(NULL, stdout, stdin);
    if (!terminal) {
        g_set_error(error, CLI_ERROR, EXIT_FAILED,
                    "this kind of terminal is unknown here; try TERM=xterm");
        return NULL;
    }
    cbreak();
    noecho();
    curs_set(0);
    keypad(stdscr, true);
    nodelay(stdscr, true);
    set_escdelay(ESCAPE_DELAY_MS);

    struct screen *screen = g_new(struct screen, 1);
    *screen = (struct screen){
        .terminal = terminal,
        .rows = g_array_new(false, false, sizeof(struct function)),
        .trail = g_array_new(false, false, sizeof(struct choice)),
        .color = start_colors(),
    };
    g_array_set_clear_func(screen->trail, clear_choice);
    draw(screen);
    return screen;
}

void screen_free(struct screen *screen)
{
    endwin();
    delscreen(screen->terminal);
    clear_choice(&screen->selected);
    g_array_unref(screen->trail);
    g_array_unref(screen->rows);
    calltree_free(screen->tree);
    profile_free(screen->profile);
    g_free(screen);
}
