#include "daemon/view.h"

#include "collectors/privileged.h"
#include "daemon/refcount.h"

struct view {
    refcount references;
    int number;
};

struct view *view_acquire(uint32_t pid)
{
    int number = privileged_acquire_view(pid);
    if (number < 0)
        return NULL;
    struct view *view = g_new(struct view, 1);
    *view = (struct view){1, number};
    return view;
}

struct view *view_ref(struct view *view)
{
    if (view)
        refcount_take(&view->references);
    return view;
}

void view_unref(struct view *view)
{
    if (!view || !refcount_drop(&view->references))
        return;
    privileged_release_view(view->number);
    g_free(view);
}

int view_number(const struct view *view)
{
    return view ? view->number : HOST_VIEW;
}

static int open_elf(void *view, const char *path)
{
    return privileged_open_elf(view_number(view), path);
}

static void release(void *view)
{
    view_unref(view);
}

struct dso_origin view_origin(struct view *view)
{
    return (struct dso_origin){.open = open_elf, .release = release, .context = view_ref(view)};
}
