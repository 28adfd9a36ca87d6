{# The XML of QGIS styles: a document holds one renderer, of a raster, polygons or points. #}

{% macro document(renderer) %}
<qgis version="3.22" styleCategories="Symbology">{{ renderer }}</qgis>
{% endmacro %}

{% macro raster(stops, band) %}
<pipe>
  <rasterrenderer type="singlebandpseudocolor" band="{{ band }}" opacity="1" alphaBand="-1"
      classificationMin="{{ stops[0][0] }}" classificationMax="{{ stops[-1][0] }}">
    <rastershader>
      <colorrampshader colorRampType="INTERPOLATED" clip="0"
          minimumValue="{{ stops[0][0] }}" maximumValue="{{ stops[-1][0] }}">
        {% for value, colour, label in stops %}
        <item value="{{ value }}" color="{{ colour }}" alpha="255" label="{{ label }}"/>
        {% endfor %}
        <rampLegendSettings useContinuousLegend="0"/>
      </colorrampshader>
    </rastershader>
  </rasterrenderer>
</pipe>
{% endmacro %}

{% macro polygons(categories, unit) %}
<renderer-v2 type="RuleRenderer">
  <rules>
    {% for band in categories %}
    <rule filter="level = {{ loop.index }}" label="{{ label(band, unit) }}" symbol="{{ loop.index0 }}"/>
    {% endfor %}
  </rules>
  <symbols>
    {% for band in categories %}
{{ symbol("fill", loop.index0, color=band.colour, outline_style="no") }}
    {%- endfor %}
  </symbols>
</renderer-v2>
{% endmacro %}

{% macro points(categories, unit, column, role) %}
{% set marker, size = ("circle", "2.4") if role == "sensors" else ("square", "3.6") %}
<renderer-v2 type="RuleRenderer">
  <rules>
    {# The first category has no floor, since monitors read a little below zero. #}
    {% for band in categories %}
    <rule filter="flag = &#39;ok&#39;
        {%- if not loop.first %} AND {{ column }} &gt;= {{ band.low }}{% endif %}
        {%- if not loop.last %} AND {{ column }} &lt; {{ band.high }}{% endif -%}
        " label="{{ label(band, unit) }}" symbol="{{ loop.index0 }}"/>
    {% endfor %}
    <rule filter="ELSE" label="Left out" symbol="{{ categories | length }}"/>
  </rules>
  <symbols>
    {% for band in categories %}
{{ symbol("marker", loop.index0, name=marker, size=size, color=band.colour) }}
    {%- endfor %}
{{ symbol("marker", categories | length, name="cross2", size=size, outline_width="0.3") }}  </symbols>
</renderer-v2>
{% endmacro %}

{% macro label(band, unit) %}{{ band.name }}, from {{ "%g" % (band.low | round(2)) }} {{ unit }}{% endmacro %}

{% macro symbol(kind, number) %}
    <symbol type="{{ kind }}" name="{{ number }}">
      <layer class="Simple{{ kind | title }}">
        <Option type="Map">
          {% for name, value in kwargs.items() %}
          <Option type="QString" name="{{ name }}" value="{{ value }}"/>
          {% endfor %}
        </Option>
      </layer>
    </symbol>
{% endmacro %}
