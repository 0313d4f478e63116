/* An intrusive doubly linked list. Zeroed lists and links are ready. */
#pragma once

#include "base/compiler.h"

struct list_link {
    struct list_link *previous, *next;
};

struct list {
    struct list_link *first, *last;
    size_t count;
};

static inline void list_append(struct list *list, struct list_link *link)
{
    *link = (struct list_link){.previous = list->last};
    *(list->last ? &list->last->next : &list->first) = link;
    list->last = link;
    list->count++;
}

/* link must be in this list or in none. */
static inline bool list_holds(const struct list *list, const struct list_link *link)
{
    return link->previous || list->first == link;
}

/* Does nothing if link is in no list. */
static inline void list_remove(struct list *list, struct list_link *link)
{
    if (!list_holds(list, link))
        return;
    *(list->first == link ? &list->first : &link->previous->next) = link->next;
    *(link->next ? &link->next->previous : &list->last) = link->previous;
    *link = (struct list_link){0};
    list->count--;
}

static inline void *list_item(struct list_link *link, size_t offset)
{
    return link ? (char *)link - offset : NULL;
}

/* The struct that holds a link, or NULL for none. */
#define LIST_ITEM(link, type, member) ((type *)list_item(link, offsetof(type, member)))

/* Declares `item` and visits each in order. The body may remove or free that item only. */
// NOLINTBEGIN(bugprone-macro-parentheses)
#define LIST_EACH(item, list, type, member) \
    for (type *item = LIST_ITEM((list)->first, type, member), *item##_next; \
         item && (item##_next = LIST_ITEM(item->member.next, type, member), true); \
         item = item##_next)
// NOLINTEND(bugprone-macro-parentheses)
