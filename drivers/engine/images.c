#include "drivers/engine/images.h"

bool engine_make_empty_image(struct engine *engine, struct err *err)
{
    static const char empty_tar[1024];
    return engine_call(engine, "POST", "/images/create?fromSrc=-&repo=" ENGINE_EMPTY_IMAGE,
                       (struct str){empty_tar, sizeof empty_tar}, err);
}
